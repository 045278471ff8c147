// call_cost [FILE]: times CUDA calls on a runtime that does nothing, or else bare appends to FILE.
// Prints the nanoseconds of each, one line for each round.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

#include "bare_cuda.h"
#include "thread_time.h"

namespace {

constexpr int kRounds = 5;
constexpr std::size_t kCalls = 50'000;
// With the frames of main and of libc, the stacks are as deep as llama-bench's.
constexpr int kCallers = 10;

struct Record {
    timespec time;
    std::uint64_t fields[6];
};

template <class Call> double nanoseconds_of(Call call) {
    const double seconds = seconds_of([&] {
        for (std::size_t index = 0; index < kCalls; ++index) {
            call(index);
        }
    });
    return seconds * 1e9 / kCalls;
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

void time_calls() {
    static const Stream stream = new_stream();
    static const Event event = new_event();
    static char* const memory = device_memory(256);
    std::printf("%f ", nanoseconds_of([](std::size_t) { launch_kernel(stream); }));
    std::printf("%f ", nanoseconds_of([](std::size_t) { cudaEventRecord(event, stream); }));
    std::printf("%f ",
                nanoseconds_of([](std::size_t) { cudaMemsetAsync(memory, 0, 256, stream); }));
    std::printf("%f\n", nanoseconds_of([](std::size_t) { cudaStreamSynchronize(stream); }));
}

template <int Callers> [[gnu::noinline]] void time_calls_under() {
    if constexpr (Callers == 0) {
        time_calls();
    } else {
        time_calls_under<Callers - 1>();
    }
    asm volatile(""); // Or the call above would be a jump.
}

} // namespace

int main(int count, char** arguments) {
    for (int round = 0; round < kRounds; ++round) {
        if (count > 1) {
            std::printf("%f\n", time_appends(arguments[1]));
        } else {
            time_calls_under<kCallers>();
        }
    }
}
