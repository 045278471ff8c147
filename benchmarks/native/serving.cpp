// serving EVENTS: the calls of a server that decodes for days, and races once near its start.
#include <cstdint>
#include <string>

#include "bare_cuda.h"

namespace {

constexpr size_t kInputs = 4;
constexpr size_t kInputSize = 256;
constexpr size_t kPositions = 512;
constexpr size_t kBufferSize = kPositions * kInputSize;
// As llama.cpp does, it waits for an idle GPU many times in each token.
constexpr int kIdleWaits = 12;
constexpr std::uint64_t kEventsPerToken = kInputs + 2 + 2 * (1 + kIdleWaits);

} // namespace

int main(int count, char** arguments) {
    if (count < 2) {
        std::fputs("usage: serving EVENTS\n", stderr);
        return 2;
    }
    const Stream stream = new_stream();
    const Stream other = new_stream();
    char* device = device_memory(kBufferSize);
    char* pinned = pinned_memory(kBufferSize);
    for (std::uint64_t token = 0; token * kEventsPerToken < std::stoull(arguments[1]); ++token) {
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
}
