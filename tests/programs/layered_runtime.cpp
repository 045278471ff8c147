// A cudart on top of small_driver.cpp, to be linked statically or not.
#include "small_driver.h"

extern "C" {

int cudaSetDevice(int device) {
    return entry_point("cuCtxSetCurrent")(long{device});
}

int cudaMalloc(void** memory, size_t size) {
    return entry_point("cuMemAlloc")(memory, size);
}

int cudaMallocHost(void** memory, size_t size) {
    return entry_point("cuMemAllocHost")(memory, size);
}

int cudaStreamCreateWithFlags(void** stream, unsigned flags) {
    return entry_point("cuStreamCreate")(stream, flags);
}

int cudaMemcpyAsync(void* to, void* from, size_t size, int, void* stream) {
    return entry_point("cuMemcpyHtoDAsync")(to, from, size, stream);
}

int cudaStreamSynchronize(void* stream) {
    return entry_point("cuStreamSynchronize")(stream);
}

// A kernel's host function is its handle here too.
int cudaGetFuncBySymbol(void** function, void* symbol) {
    *function = symbol;
    return 0;
}

void __cudaRegisterFunction() {}

int cudaLaunchKernel(void* kernel, long, long, long, long, void** values, long, void* stream) {
    return entry_point("cuLaunchKernel")(kernel, 1, 1, 1, 1, 1, 1, 0, stream, values, nullptr);
}
}
