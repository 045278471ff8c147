// A runtime that is not one of hazard-trace's. It has just what the tests' programs call, and
// does what the stand-ins do not: kernels write, late, and a reset or exit unmaps pinned memory.
#include <sys/mman.h>

#include <cstdlib>
#include <vector>

#ifndef VERSION
#define VERSION 0
#endif

namespace {

constexpr size_t kPage = 4096;

struct Dimensions {
    unsigned x, y, z;
};

struct PinnedPages : std::vector<void*> {
    void unmap() {
        for (void* page : *this) {
            munmap(page, kPage);
        }
        clear();
    }

    ~PinnedPages() { unmap(); }
};

PinnedPages& pinned() {
    static PinnedPages pages;
    return pages;
}

char* kernel_target = nullptr;

} // namespace

#define SUCCEEDS(name)                                                                             \
    int name() {                                                                                   \
        return 0;                                                                                  \
    }

extern "C" {

SUCCEEDS(cudaSetDevice)
SUCCEEDS(cudaSetDeviceFlags)
SUCCEEDS(cudaMemset)
SUCCEEDS(cudaMemsetAsync)
SUCCEEDS(cudaMemcpy)
SUCCEEDS(cudaMemcpyAsync)
SUCCEEDS(cudaGetDeviceCount)
SUCCEEDS(cudaIpcOpenMemHandle)
SUCCEEDS(cuMemMap)
SUCCEEDS(ncclGroupStart)
SUCCEEDS(ncclGroupEnd)
SUCCEEDS(ncclSend)

double cudaFunctionOfTheFuture(double first, long second) {
    return first + static_cast<double>(second);
}

int cudaEventQuery() {
    return VERSION;
}

int cudaMalloc(void** memory, size_t size) {
    *memory = std::calloc(size, 1);
    return 0;
}

int cudaHostAlloc(void** memory) {
    *memory = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pinned().push_back(*memory);
    return 0;
}

int cudaHostGetDevicePointer(void** seen_by_device, void* memory) {
    *seen_by_device = memory;
    return 0;
}

int cudaDeviceReset() {
    pinned().unmap();
    return 0;
}

int cudaStreamCreateWithFlags(void** stream) {
    return cudaMalloc(stream, 1);
}

int cudaLaunchKernel(const void*, Dimensions, Dimensions, char*** arguments) {
    kernel_target = *arguments[0];
    return 0;
}

int cudaStreamSynchronize() {
    if (kernel_target != nullptr) {
        ++*kernel_target;
    }
    return 0;
}

// As the real one does, it calls the runtime from within.
int ncclAllReduce(const void*, void* result, size_t, int, int, void*, void* stream) {
    return reinterpret_cast<int (*)(void*, int, size_t, void*)>(
        reinterpret_cast<void (*)()>(cudaMemsetAsync))(result, 0, 1, stream);
}
}
