// hosts NAME [ARGUMENT]: programs that do what real hosts do around a recorder. They run on the
// stand-in CUDA runtime.
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <string>
#include <thread>

#include "bare_cuda.h"

// Prints each of the recorder's flushes, and how many bytes it covered.
extern "C" int msync(void* address, size_t size, int flags) {
    const long result = syscall(SYS_msync, address, size, flags);
    if (std::getenv("PRINT_FLUSHES") != nullptr && result == 0) {
        dprintf(STDOUT_FILENO, "flushed %zu\n", size);
    }
    return static_cast<int>(result);
}

namespace {

constexpr size_t kSize = 256;

char** own_arguments = nullptr;

struct Work {
    Stream stream = new_stream();
    char* memory = device_memory(kSize);

    // Four events each time.
    void run(long times = 1) const {
        for (long done = 0; done < times; ++done) {
            MUST(cudaMemsetAsync(memory, 0, kSize, stream));
            launch_kernel(stream);
            MUST(cudaStreamSynchronize(stream));
        }
    }

    // The same bytes are filled on two streams.
    void race(bool fixed) const {
        MUST(cudaMemsetAsync(memory, 0, kSize, stream));
        if (fixed) {
            MUST(cudaStreamSynchronize(stream));
        }
        MUST(cudaMemsetAsync(memory, 1, kSize, new_stream()));
        MUST(cudaDeviceSynchronize());
    }
};

long entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

int wait_for(pid_t child) {
    int status = 0;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 99;
}

int works(const std::string& times) {
    Work().run(std::stol(times));
    std::puts("finished");
    return 0;
}

int races(const std::string& variant) {
    Work().race(variant == "fixed");
    return 0;
}

// Under the late schedule the callback runs inside the wait.
int hangs(const std::string&) {
    const Work work;
    work.run();
    const auto never_return = [](void*) {
        dprintf(STDOUT_FILENO, "hanging\n");
        pause();
    };
    MUST(cudaLaunchHostFunc(work.stream, never_return, nullptr));
    return cudaStreamSynchronize(work.stream);
}

int rests(const std::string&) {
    const Work work;
    for (int burst = 0; burst < 2; ++burst) {
        work.run();
        dprintf(STDOUT_FILENO, "threads %ld\n", entries_in("/proc/self/task"));
        while (entries_in("/proc/self/task") > 1) {
            usleep(20'000);
        }
        dprintf(STDOUT_FILENO, "alone\n");
    }
    return 0;
}

int ends_its_main_thread(const std::string&) {
    Work().run();
    pthread_exit(nullptr);
}

// A signal that no thread of the program accepts must stay pending.
int awaits_a_signal(const std::string&) {
    Work().run();
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
    kill(getpid(), SIGTERM);
    usleep(100'000);
    int received = 0;
    return sigwait(&wanted, &received) == 0 && received == SIGTERM ? 0 : 1;
}

int becomes_a_daemon(const std::string& times) {
    const Work work;
    work.run();
    for (int descriptor = 3; descriptor < 256; ++descriptor) {
        close(descriptor);
    }
    MUST(chdir("/"));
    const int own = open("/dev/null", O_RDONLY);
    const long descriptors = entries_in("/proc/self/fd");
    work.run(std::stol(times));
    return own == 3 && entries_in("/proc/self/fd") == descriptors ? 0 : 1;
}

int has_no_descriptor_left(const std::string&) {
    const rlimit none{3, 3};
    MUST(setrlimit(RLIMIT_NOFILE, &none));
    return works("10");
}

int exits_with(const std::string& how) {
    Work().run();
    if (how == "_exit") {
        _exit(6);
    }
    return 5;
}

int crashes_on_its_way_out(const std::string&) {
    std::atexit([] { raise(SIGKILL); });
    pinned_memory(kSize);
    return works("1");
}

int names_its_glibc(const std::string&) {
    Work().run();
    std::puts(gnu_get_libc_version());
    return 0;
}

// Large enough to be read in pieces, and at exit the recorder reads it more warily than before.
int leaves_an_upload_pending(const std::string& variant) {
    constexpr size_t kLarge = 1'000'000;
    char* pinned = pinned_memory(kLarge);
    MUST(cudaMemcpyAsync(device_memory(kLarge), pinned, kLarge, kToDevice, new_stream()));
    pinned[kLarge - 1] = variant == "stores";
    return 0;
}

int uses_freed_memory(const std::string&) {
    Work().run();
    char* volatile memory = static_cast<char*>(std::malloc(1));
    std::free(memory);
    return *memory;
}

// The child inherits the loader's lock from a thread that it does not have.
int forks_inside_the_loader(const std::string& variant) {
    const Work work;
    static std::atomic<bool> is_inside{false};
    const auto stay = [](dl_phdr_info*, size_t, void*) {
        is_inside = true;
        return pause();
    };
    std::thread([&] { dl_iterate_phdr(stay, nullptr); }).detach();
    while (!is_inside) {
    }
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        work.race(variant == "fixed");
        _exit(0);
    }
    _exit(wait_for(child));
}

// Each thread has a per-thread stream, and each executable a branch.
int uses_up_queues(const std::string& times) {
    const Work work;
    const Event event = new_event();
    const Stream side = new_stream();
    for (long done = 0; done < std::stol(times); ++done) {
        std::thread([] { MUST(cudaStreamSynchronize(kPerThread)); }).join();
        Graph graph = nullptr;
        Executable executable = nullptr;
        MUST(cudaStreamBeginCapture(work.stream, kCaptureThisThread));
        MUST(cudaEventRecord(event, work.stream));
        MUST(cudaStreamWaitEvent(side, event, 0));
        MUST(cudaMemsetAsync(work.memory, 0, kSize, side));
        MUST(cudaEventRecord(event, side));
        MUST(cudaStreamWaitEvent(work.stream, event, 0));
        MUST(cudaStreamEndCapture(work.stream, &graph));
        MUST(cudaGraphInstantiateWithFlags(&executable, graph, 0));
        MUST(cudaGraphLaunch(executable, work.stream));
        MUST(cudaGraphExecDestroy(executable));
        MUST(cudaGraphDestroy(graph));
        MUST(cudaStreamDestroy(new_stream()));
    }
    return 0;
}

// The parent leaves work pending on bytes that its children then use, at the same address.
int has_children(const std::string& variant) {
    const Work work;
    MUST(cudaMemsetAsync(work.memory, 0, kSize, new_stream()));
    for (const bool replaces_itself : {false, true}) {
        const pid_t child = fork();
        if (child == 0 && replaces_itself) {
            execl(own_arguments[0], own_arguments[0], "races", variant.c_str(), nullptr);
        } else if (child == 0) {
            work.race(variant == "fixed");
            std::exit(0);
        }
        MUST(wait_for(child));
    }
    return cudaDeviceSynchronize();
}

} // namespace

int main(int count, char** arguments) {
#define HOST(name)                                                                                 \
    {                                                                                              \
        #name, name                                                                                \
    }
    static const std::map<std::string, int (*)(const std::string&)> hosts{
        HOST(works),
        HOST(races),
        HOST(hangs),
        HOST(rests),
        HOST(ends_its_main_thread),
        HOST(awaits_a_signal),
        HOST(becomes_a_daemon),
        HOST(has_no_descriptor_left),
        HOST(exits_with),
        HOST(crashes_on_its_way_out),
        HOST(uses_freed_memory),
        HOST(forks_inside_the_loader),
        HOST(uses_up_queues),
        HOST(names_its_glibc),
        HOST(leaves_an_upload_pending),
        HOST(has_children),
    };
    own_arguments = arguments;
    return hosts.at(arguments[1])(count > 2 ? arguments[2] : "");
}
