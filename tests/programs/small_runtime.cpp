// A runtime that is not one of hazard-trace's: just enough CUDA and NCCL for all_reduce.cpp.
#include <cstdlib>

extern "C" {

int cudaSetDevice(int) {
    return 0;
}

int cudaMalloc(void** memory, size_t size) {
    *memory = std::calloc(size, 1);
    return 0;
}

int cudaStreamCreateWithFlags(void** stream, unsigned) {
    return cudaMalloc(stream, 1);
}

int cudaStreamSynchronize(void*) {
    return 0;
}

int cudaMemsetAsync(void*, int, size_t, void*) {
    return 0;
}

int cudaMemcpyToSymbol() {
    return 0;
}

int ncclGroupStart() {
    return 0;
}

int ncclGroupEnd() {
    return 0;
}

// As the real one does, it calls the runtime from within.
int ncclAllReduce(const void*, void* result, size_t, int, int, void*, void* stream) {
    return cudaMemsetAsync(result, 0, 1, stream);
}
}
