// An upload from pinned memory, on a CUDA runtime that copies nothing.
#include "bare_cuda.h"
#include "timed_watch.h"

int main() {
    const Stream stream = new_stream();
    char* inputs = pinned_memory(kWatched);
    char* device = device_memory(kWatched);
    time_watching(inputs, [&] {
        MUST(cudaMemcpyAsync(device, inputs, kWatched, kToDevice, stream));
        MUST(cudaStreamSynchronize(stream));
    });
}
