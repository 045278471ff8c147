// serving EVENTS [CALLS_PER_SECOND]: the calls of a server that decodes for days, and races once
// near its start. At its end it prints the time on the monotonic clock.
#include <chrono>
#include <cstdint>
#include <string>
#include <thread>

#include "bare_cuda.h"

namespace {

constexpr size_t kInputs = 4;
constexpr size_t kInputSize = 256;
constexpr size_t kPositions = 512;
constexpr size_t kBufferSize = kPositions * kInputSize;
// As llama.cpp does, it waits for an idle GPU many times in each token.
constexpr int kIdleWaits = 12;
constexpr std::uint64_t kEventsPerToken = kInputs + 2 + 2 * (1 + kIdleWaits);
constexpr std::uint64_t kCallsPerToken = kInputs + 2 + (1 + kIdleWaits);

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

} // namespace

int main(int count, char** arguments) {
    if (count < 2) {
        std::fputs("usage: serving EVENTS [CALLS_PER_SECOND]\n", stderr);
        return 2;
    }
    const Stream stream = new_stream();
    const Stream other = new_stream();
    char* device = device_memory(kBufferSize);
    char* pinned = pinned_memory(kBufferSize);
    const Seconds per_token(count > 2 ? kCallsPerToken / std::stod(arguments[2]) : 0);
    const Clock::time_point start = Clock::now();
    for (std::uint64_t token = 0; token * kEventsPerToken < std::stoull(arguments[1]); ++token) {
        std::this_thread::sleep_until(start + token * per_token);
        for (size_t offset = 0; offset < kInputs * kInputSize; offset += kInputSize) {
            MUST(cudaMemcpyAsync(device + offset, pinned + offset, kInputSize, kToDevice, stream));
        }
        if (token == 10) {
            MUST(cudaMemsetAsync(device, 0, kInputSize, other));
            MUST(cudaStreamSynchronize(other));
        }
        launch_kernel(stream);
        MUST(cudaMemsetAsync(device + token % kPositions * kInputSize, 0, kInputSize, stream));
        for (int wait = 0; wait <= kIdleWaits; ++wait) {
            MUST(cudaStreamSynchronize(stream));
        }
    }
    std::printf("%f\n", Seconds(Clock::now().time_since_epoch()).count());
}
