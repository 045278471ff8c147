// crowd LIBRARY ENDING: sixteen threads call ggml and CUDA at once, without a hazard, while others
// fork, load and unload LIBRARY, and send signals. It ends while all of them are still at it.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <memory>
#include <string>
#include <thread>

#include "bare_cuda.h"
#include "bench.h"

namespace {

constexpr int kWorkers = 16;
constexpr int kRounds = 60;
constexpr int kChildren = 8;
constexpr unsigned kPatience = 90; // In seconds. A deadlock must not outlive its test.
constexpr size_t kSize = 1024;

std::atomic<int> workers_done{0};
std::atomic<int> children{0};
std::atomic<int> unloads{0};
std::atomic<int> signals{0};

// GCC 12's AddressSanitizer does not lock its allocator around a fork, so a child hangs if another
// thread was allocating. Under it, the workers and the loader rest while a fork happens.
const bool forks_need_quiet = dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
std::atomic<bool> quiet_wanted{false};
std::atomic<int> resting{0};

void rest_if_wanted() {
    if (quiet_wanted) {
        ++resting;
        while (quiet_wanted) {
            usleep(200);
        }
        --resting;
    }
}

void set_quiet(bool wanted) {
    quiet_wanted = wanted && forks_need_quiet;
    while (resting != (quiet_wanted ? kWorkers + 1 : 0)) {
        usleep(200);
    }
}

void replay_a_capture(Stream stream, char* device) {
    const Stream branch = new_stream();
    const Event event = new_event();
    Graph graph = nullptr;
    Executable executable = nullptr;
    MUST(cudaStreamBeginCapture(stream, kCaptureThisThread));
    MUST(cudaEventRecord(event, stream));
    MUST(cudaStreamWaitEvent(branch, event, 0));
    MUST(cudaMemsetAsync(device, 0, kSize, branch));
    MUST(cudaEventRecord(event, branch));
    MUST(cudaStreamWaitEvent(stream, event, 0));
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    MUST(cudaGraphLaunch(executable, stream));
    MUST(cudaGraphDestroy(graph));
    MUST(cudaGraphExecDestroy(executable));
    MUST(cudaEventDestroy(event));
    MUST(cudaStreamDestroy(branch));
}

void use_cuda() {
    const Stream stream = new_stream();
    char* device = device_memory(kSize);
    char* pinned = pinned_memory(kSize);
    const auto pageable = std::make_unique<char[]>(kSize);
    std::memset(pinned, 1, kSize);
    MUST(cudaMemcpyAsync(device, pinned, kSize, kToDevice, stream));
    MUST(cudaMemcpyAsync(device, pageable.get(), kSize, kToDevice, stream));
    launch_kernel(stream);
    replay_a_capture(stream, device);
    MUST(cudaLaunchHostFunc(stream, [](void*) {}, nullptr));
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaStreamDestroy(stream));
    MUST(cudaFreeHost(pinned));
    MUST(cudaFree(device));
}

void use_ggml(Bench& bench, ggml_tensor* input, ggml_cgraph* graph) {
    ggml_backend_buffer_t scratch = ggml_backend_buft_alloc_buffer(bench.pinned, kSize);
    ggml_tensor* output = ggml_graph_node(graph, -1);
    std::vector<float> result(kCount);
    ggml_backend_tensor_set(input, bench.ordinary.data(), 0, kBytes);
    ggml_backend_graph_compute_async(bench.gpu, graph);
    ggml_backend_tensor_get_async(bench.gpu, output, result.data(), 0, kBytes);
    ggml_backend_synchronize(bench.gpu);
    ggml_backend_buffer_free(scratch);
}

ggml_cgraph* doubling(Bench& bench, ggml_tensor* input) {
    return bench.graph_of(
        bench.place(ggml_scale(bench.context, input, 2), bench.on_device, "output"));
}

// ThreadSanitizer cannot see the guard of a static variable in the simulator, which its first
// graph initialises.
void launch_first_graph() {
    Bench bench;
    ggml_tensor* input = bench.vector(bench.pinned, "input");
    use_ggml(bench, input, doubling(bench, input));
}

void work() {
    Bench bench;
    ggml_tensor* input = bench.vector(bench.pinned, "input");
    ggml_cgraph* graph = doubling(bench, input);
    for (int round = 0;; ++round) {
        rest_if_wanted();
        use_cuda();
        use_ggml(bench, input, graph);
        workers_done += round == kRounds ? 1 : 0;
        if (round >= kRounds) {
            usleep(2000);
        }
    }
}

void fill_and_wait() {
    static char memory[kSize];
    for (int round = 0; round < 10; ++round) {
        MUST(cudaMemsetAsync(memory, 0, kSize, nullptr));
        MUST(cudaStreamSynchronize(nullptr));
    }
}

// ThreadSanitizer would take a new thread on one of them for the parent's thread that had it.
void avoid_inherited_stacks() {
    pthread_attr_t defaults;
    size_t size = 0;
    pthread_getattr_default_np(&defaults);
    pthread_attr_getstacksize(&defaults, &size);
    pthread_attr_setstacksize(&defaults, 2 * size);
    pthread_setattr_default_np(&defaults);
}

void fork_children() {
    for (; children < kChildren; ++children) {
        set_quiet(true);
        const pid_t child = fork();
        if (child == 0) {
            alarm(kPatience);
            avoid_inherited_stacks();
            fill_and_wait();
            _exit(0);
        }
        set_quiet(false);
        int status = 1;
        while (waitpid(child, &status, 0) < 0) {
        }
        MUST(status);
    }
}

void load_and_unload(const char* path) {
    for (; unloads < 40; ++unloads) {
        void* library = dlopen(path, RTLD_NOW);
        reinterpret_cast<void (*)(void (*)())>(dlsym(library, "pass_through"))(use_cuda);
        dlclose(library);
        rest_if_wanted();
    }
    while (children < kChildren) {
        rest_if_wanted();
        usleep(200);
    }
}

} // namespace

int main(int, char** arguments) {
    struct sigaction action{};
    action.sa_handler = [](int) { ++signals; };
    sigaction(SIGUSR1, &action, nullptr);
    std::signal(SIGTERM, [](int) { _exit(0); });
    alarm(kPatience);
    ggml_backend_load_all();
    ggml_backend_dev_count();
    // A first call makes the recorder use dlopen, which ThreadSanitizer cannot do after a fork.
    if (std::getenv("TSAN_OPTIONS") != nullptr) {
        fill_and_wait();
        launch_first_graph();
    }

    std::vector<pthread_t> workers;
    for (int index = 0; index < kWorkers; ++index) {
        std::thread worker(work);
        workers.push_back(worker.native_handle());
        worker.detach();
    }
    std::thread forker(fork_children);
    std::thread loader(load_and_unload, arguments[1]);
    for (std::size_t turn = 0; workers_done < kWorkers; ++turn) {
        pthread_kill(workers[turn % kWorkers], SIGUSR1);
        usleep(200);
    }
    forker.join();
    loader.join();
    dprintf(STDOUT_FILENO, "%d children, %d unloads, signals: %s\n", children.load(),
            unloads.load(), signals > 0 ? "yes" : "no");
    if (arguments[2] == std::string("signal")) {
        pthread_kill(workers[0], SIGTERM);
        pause();
    }
    _exit(0);
}
