// many_streams STREAMS BUFFERS: a correct program. It chains work across all its streams, waits for
// each, and then frees every buffer.
#include <algorithm>
#include <string>
#include <vector>

#include "bare_cuda.h"

int main(int count, char** arguments) {
    if (count < 3) {
        std::fputs("usage: many_streams STREAMS BUFFERS\n", stderr);
        return 2;
    }
    constexpr size_t kSize = 1024;
    std::vector<Stream> streams(std::stoul(arguments[1]));
    std::vector<char*> buffers(std::stoul(arguments[2]));
    std::generate(streams.begin(), streams.end(), new_stream);
    std::generate(buffers.begin(), buffers.end(), [] { return device_memory(kSize); });

    const Event last = new_event();
    for (size_t index = 0; index < buffers.size(); ++index) {
        const Stream stream = streams[index % streams.size()];
        MUST(cudaStreamWaitEvent(stream, last, 0));
        MUST(cudaMemsetAsync(buffers[index], 0, kSize, stream));
        MUST(cudaEventRecord(last, stream));
    }
    for (const Stream stream : streams) {
        MUST(cudaStreamSynchronize(stream));
    }
    for (char* buffer : buffers) {
        MUST(cudaFree(buffer));
    }
}
