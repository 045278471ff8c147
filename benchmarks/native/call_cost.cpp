// call_cost FILE: times bare appends to FILE, and CUDA calls on a runtime that does nothing, in
// turn. Prints the nanoseconds of each, one line for each round.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <ctime>

#include "bare_cuda.h"

namespace {

constexpr int kRounds = 21;
constexpr std::size_t kCalls = 50'000;
// With the frames of main and of libc, the stacks are as deep as llama-bench's.
constexpr int kCallers = 10;

struct Record {
    timespec time;
    std::uint64_t fields[6];
};

template <class Call> double nanoseconds_of(Call call) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t index = 0; index < kCalls; ++index) {
        call(index);
    }
    const std::chrono::duration<double, std::nano> all = std::chrono::steady_clock::now() - start;
    return all.count() / kCalls;
}

double time_appends(const char* path) {
    constexpr std::size_t kSize = kCalls * sizeof(Record);
    const int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    MUST(posix_fallocate(file, 0, kSize));
    auto* records = static_cast<Record*>(mmap(nullptr, kSize, PROT_WRITE, MAP_SHARED, file, 0));
    const double time = nanoseconds_of([&](std::size_t index) {
        Record record{{}, {index}};
        clock_gettime(CLOCK_MONOTONIC, &record.time);
        records[index] = record;
    });
    munmap(records, kSize);
    close(file);
    unlink(path);
    return time;
}

void time_round(const char* path) {
    static const Stream stream = new_stream();
    static const Event event = new_event();
    static char* const memory = device_memory(256);
    std::printf("%f ", time_appends(path));
    std::printf("%f ", nanoseconds_of([](std::size_t) { launch_kernel(stream); }));
    std::printf("%f ", nanoseconds_of([](std::size_t) { cudaEventRecord(event, stream); }));
    std::printf("%f ",
                nanoseconds_of([](std::size_t) { cudaMemsetAsync(memory, 0, 256, stream); }));
    std::printf("%f\n", nanoseconds_of([](std::size_t) { cudaStreamSynchronize(stream); }));
}

template <int Callers> [[gnu::noinline]] void time_round_under(const char* path) {
    if constexpr (Callers == 0) {
        time_round(path);
    } else {
        time_round_under<Callers - 1>(path);
    }
    asm volatile(""); // Or the call above would be a jump.
}

} // namespace

int main(int, char** arguments) {
    for (int round = 0; round < kRounds; ++round) {
        time_round_under<kCallers>(arguments[1]);
    }
}
