// waits USE [fail]: some waits, and last one after a transfer, whose host memory is used so.
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "bare_cuda.h"

constexpr size_t kSize = 1 << 16;
constexpr int kToHost = 2;

// Each is a call site. The first three are named for their status.
void idle(Stream stream) {
    MUST(cudaStreamSynchronize(stream));
}

void removable(Stream stream) {
    MUST(cudaStreamSynchronize(stream));
}

void needed(Stream stream) {
    MUST(cudaStreamSynchronize(stream));
}

void after_transfer(Stream stream) {
    MUST(cudaStreamSynchronize(stream));
}

void hand_over(Stream from, Stream to) {
    const Event event = new_event();
    MUST(cudaEventRecord(event, from));
    MUST(cudaStreamWaitEvent(to, event, 0));
}

int main(int count, char** arguments) {
    const std::string use = arguments[1];
    const Stream stream = new_stream();
    const Stream other = new_stream();
    char* device = device_memory(kSize);
    char* pinned = pinned_memory(kSize);

    idle(stream);
    MUST(cudaMemsetAsync(device, 1, kSize, stream));
    removable(stream);
    MUST(cudaMemsetAsync(device, 2, kSize, stream));
    needed(stream);
    MUST(cudaMemsetAsync(device, 3, kSize, other));
    hand_over(other, stream);
    MUST(use == "upload" || use == "fread"
             ? cudaMemcpyAsync(device, pinned, kSize, kToDevice, stream)
             : cudaMemcpyAsync(pinned, device, kSize, kToHost, stream));
    after_transfer(stream);
    if (use == "read") {
        std::printf("%d\n", pinned[0]);
    } else if (use == "write") { // As many programs do, it takes no notice of a failure.
        std::printf("%zd\n", write(memfd_create("result", 0), pinned, kSize));
    } else if (use == "writev") {
        const iovec whole{pinned, kSize};
        std::printf("%zd\n", writev(memfd_create("result", 0), &whole, 1));
    } else if (use == "fread") {
        std::printf("%zu\n", std::fread(pinned, 1, kSize, std::fopen("/dev/urandom", "r")));
    } else if (use == "upload") {
        std::memset(pinned, 4, kSize);
    }
    return count > 2;
}
