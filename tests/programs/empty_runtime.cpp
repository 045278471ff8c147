// A CUDA runtime that does nothing and takes no lock, so that only the recorder is at work.
#include <cstdlib>

#define SUCCEEDS(name)                                                                             \
    int name() {                                                                                   \
        return 0;                                                                                  \
    }
#define MAKES(name, size)                                                                          \
    int name(void** made, [[maybe_unused]] size_t asked) {                                         \
        *made = std::calloc(size, 1);                                                              \
        return 0;                                                                                  \
    }
#define RELEASES(name)                                                                             \
    int name(void* made) {                                                                         \
        std::free(made);                                                                           \
        return 0;                                                                                  \
    }

extern "C" {

MAKES(cudaMalloc, asked)
MAKES(cudaMallocHost, asked)
MAKES(cudaStreamCreateWithFlags, 1)
MAKES(cudaEventCreate, 1)
MAKES(cudaGraphInstantiateWithFlags, 1)

RELEASES(cudaFree)
RELEASES(cudaFreeHost)
RELEASES(cudaStreamDestroy)
RELEASES(cudaEventDestroy)
RELEASES(cudaGraphDestroy)
RELEASES(cudaGraphExecDestroy)

SUCCEEDS(cudaMemcpyAsync)
SUCCEEDS(cudaMemsetAsync)
SUCCEEDS(cudaLaunchKernel)
SUCCEEDS(cudaEventRecord)
SUCCEEDS(cudaStreamWaitEvent)
SUCCEEDS(cudaStreamSynchronize)
SUCCEEDS(cudaDeviceSynchronize)
SUCCEEDS(cudaStreamBeginCapture)
SUCCEEDS(cudaGraphLaunch)

int cudaStreamEndCapture(void*, void** graph) {
    *graph = std::malloc(1);
    return 0;
}

int cudaLaunchHostFunc(void*, void (*function)(void*), void* data) {
    function(data);
    return 0;
}
}
