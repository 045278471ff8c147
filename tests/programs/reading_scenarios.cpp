// reading_scenarios NAME [fixed]: the host's own loads and stores, for --watch-reads.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#include "bench.h"

namespace {

constexpr int kFirst = 16; // The download fills floats 16 to 31 of a page of pinned memory.
constexpr int kFilled = 16;

bool fixed = false;

volatile float* download(Bench& bench) {
    ggml_tensor* result = bench.vector(bench.on_device, "result");
    ggml_backend_tensor_set(result, bench.ordinary.data(), 0, kBytes);
    auto* staging = static_cast<float*>(bench.vector(bench.pinned, "staging")->data);
    ggml_backend_tensor_get_async(bench.gpu, result, staging + kFirst, 0, kFilled * sizeof(float));
    return staging;
}

void wait_if_fixed(Bench& bench) {
    if (fixed) {
        ggml_backend_synchronize(bench.gpu);
    }
}

void use_neighbours(volatile float* staging) {
    staging[kFirst - 1] = staging[kFirst + kFilled] + 1;
}

void read_result(Bench& bench) {
    volatile float* staging = download(bench);
    use_neighbours(staging);
    wait_if_fixed(bench);
    std::printf("%g %g\n", staging[kFirst - 1], staging[kFirst + kFilled - 1]);
}

void store_into_result(Bench& bench) {
    volatile float* staging = download(bench);
    wait_if_fixed(bench);
    staging[kFirst] = 7;
}

void store_the_same_value(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.pinned, "input");
    bench.launch(input);
    volatile float* values = static_cast<float*>(input->data);
    const float same = values[3];
    wait_if_fixed(bench);
    values[3] = same;
}

void store_another_value(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.pinned, "input");
    bench.launch(input);
    wait_if_fixed(bench);
    static_cast<volatile float*>(input->data)[3] = 7;
}

// Neighbours are used on other threads while guards come and go.
void busy_neighbours(Bench& bench) {
    ggml_tensor* result = bench.vector(bench.on_device, "result");
    auto* staging = static_cast<float*>(bench.vector(bench.pinned, "staging")->data);
    const auto count = [staging](int place) {
        for (int round = 0; round < 20000; ++round) {
            static_cast<volatile float*>(staging)[place] = staging[place] + 1;
        }
    };
    std::thread one(count, 0);
    std::thread other(count, 1);
    for (int round = 0; round < 300; ++round) {
        ggml_backend_tensor_get_async(bench.gpu, result, staging + kFirst, 0, sizeof(float));
        std::this_thread::yield();
        ggml_backend_synchronize(bench.gpu);
    }
    one.join();
    other.join();
    std::printf("%g %g\n", staging[0], staging[1]);
}

sigjmp_buf recovery;

void recover(int) {
    siglongjmp(recovery, 1);
}

void touch_forbidden_page() {
    void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *static_cast<volatile char*>(page) = 1;
}

// The handler comes while a guard is up. It must get its own fault, and no other.
void own_handler(Bench& bench) {
    volatile float* staging = download(bench);
    std::printf("%d ", std::signal(SIGSEGV, recover) == SIG_DFL);
    if (sigsetjmp(recovery, 1) == 0) {
        use_neighbours(staging);
        std::printf("neighbours ");
        touch_forbidden_page();
    }
    struct sigaction now{};
    sigaction(SIGSEGV, nullptr, &now);
    std::printf("recovered %d\n", now.sa_handler == recover);
    wait_if_fixed(bench);
    static_cast<void>(+staging[kFirst]);
}

void crash(Bench& bench) {
    download(bench);
    touch_forbidden_page();
}

// The parent's pending work is not the child's.
void read_in_child(Bench& bench) {
    volatile float* staging = download(bench);
    if (fork() == 0) {
        _exit(write(STDOUT_FILENO, const_cast<float*>(staging + kFirst), 4) != 4);
    }
    int status = 1;
    wait(&status);
    std::fprintf(stderr, "child %d\n", status);
}

#define SCENARIO(name) {#name, name}

const std::map<std::string, void (*)(Bench&)> kScenarios = {
    SCENARIO(read_result),
    SCENARIO(store_into_result),
    SCENARIO(store_the_same_value),
    SCENARIO(store_another_value),
    SCENARIO(busy_neighbours),
    SCENARIO(own_handler),
    SCENARIO(crash),
    SCENARIO(read_in_child),
};

} // namespace

int main(int count, char** arguments) {
    fixed = count > 2 && std::strcmp(arguments[2], "fixed") == 0;
    Bench bench;
    kScenarios.at(arguments[1])(bench);
    ggml_backend_synchronize(bench.gpu);
    ggml_backend_free(bench.gpu);
}
