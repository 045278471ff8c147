// provable NAME: prints a result, among lines that differ in every run.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string_view>

#include "bench.h"

namespace {

// Both calls of it below reach ggml from the same place, with the same stack.
float overwrite_input(Bench& bench, bool harmful) {
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_backend_tensor_set(input, bench.ordinary.data(), 0, kBytes);
    ggml_tensor* output = bench.launch(input);
    if (harmful) {
        ggml_backend_buffer_clear(input->buffer, 0);
    } else {
        ggml_backend_tensor_set(input, bench.ordinary.data(), 0, kBytes);
    }
    ggml_backend_synchronize(bench.gpu);
    float result = 0;
    ggml_backend_tensor_get(output, &result, 0, sizeof(result));
    return result;
}

// Counts this run, in a file.
long run_number() {
    std::FILE* runs = std::fopen("runs", "a");
    std::fputc('.', runs);
    const long count = std::ftell(runs);
    std::fclose(runs);
    return count;
}

} // namespace

int main(int, char** arguments) {
    const std::string_view name = arguments[1];
    const auto start = std::chrono::steady_clock::now();
    Bench bench;
    // As a server's calls do with the timing of its clients, these differ from run to run.
    for (long calls = name == "unsteady" ? run_number() : 0; calls > 0; --calls) {
        ggml_backend_synchronize(bench.gpu);
    }
    if (name == "forks") {
        bench.launch(bench.vector(bench.on_device, "idle"));
        ggml_backend_synchronize(bench.gpu);
        if (fork() != 0) {
            return wait(nullptr) < 0;
        }
    }
    float sum = 0;
    for (const bool harmful : {false, name != "harmless" && name != "flaky"}) {
        sum += overwrite_input(bench, harmful);
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::printf("\x1b[2Jsum %g in process %d, took %.2f s\n", sum, getpid(), taken.count());
    std::fprintf(stderr, "clock %.9f\n", taken.count());
    ggml_backend_free(bench.gpu);
    while (name == "hangs" && sum != 4) {
        pause();
    }
    return (name == "checks" && sum != 4) || (name == "flaky" && run_number() == 3);
}
