// all_reduce [fixed]: two devices reduce their tensors, and a third stream then writes to memory
// of the second. Fixed, that is memory whose earlier work the all-reduce has waited for.
#include "gpu.h"

extern "C" {
int ncclGroupStart();
int ncclGroupEnd();
int ncclAllReduce(const void*, void*, size_t, int, int, void*, Stream);
}

int main(int count, char**) {
    constexpr int kFloat = 7;
    char* tensors[] = {device_memory(0), device_memory(1)};
    char* scratch = device_memory(1);
    const Stream streams[] = {new_stream(cudaStreamNonBlocking, 0),
                              new_stream(cudaStreamNonBlocking, 1)};
    fill(scratch, streams[1]);
    ncclGroupStart();
    for (int device : {0, 1}) {
        ncclAllReduce(tensors[device], tensors[device], kSize / sizeof(float), kFloat, 0, nullptr,
                      streams[device]);
    }
    ncclGroupEnd();
    wait_for(streams[0]);
    MUST(cudaMemsetAsync((count > 1 ? scratch : tensors[1]) + kSize - 1, 0, 1, new_stream()));
    if (count > 2) {
        MUST(cudaMemcpyToSymbol(nullptr, nullptr, 0));
    }
}
