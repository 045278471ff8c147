// A few CUDA functions, for programs that are linked straight to the stand-in and need no toolkit.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>

using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using Executable = struct OpaqueExecutable*;

struct Dimensions {
    unsigned x = 1, y = 1, z = 1;
};

inline const Stream kPerThread = reinterpret_cast<Stream>(2);
constexpr unsigned kNonBlocking = 1;
constexpr int kToDevice = 1;
constexpr int kCaptureThisThread = 1;

extern "C" {
int cudaMalloc(void** memory, size_t size);
int cudaMallocHost(void** memory, size_t size);
int cudaFree(void* memory);
int cudaFreeHost(void* memory);
int cudaMemcpyAsync(void* to, const void* from, size_t size, int kind, Stream stream);
int cudaMemsetAsync(void* memory, int value, size_t size, Stream stream);
int cudaLaunchKernel(const void* kernel, Dimensions grid, Dimensions block, void** arguments,
                     size_t shared_memory, Stream stream);
int cudaLaunchHostFunc(Stream stream, void (*function)(void*), void* data);
int cudaStreamCreateWithFlags(Stream* stream, unsigned flags);
int cudaStreamDestroy(Stream stream);
int cudaStreamSynchronize(Stream stream);
int cudaStreamWaitEvent(Stream stream, Event event, unsigned flags);
int cudaStreamBeginCapture(Stream stream, int mode);
int cudaStreamEndCapture(Stream stream, Graph* graph);
int cudaGraphInstantiateWithFlags(Executable* executable, Graph graph, unsigned long long flags);
int cudaGraphLaunch(Executable executable, Stream stream);
int cudaGraphDestroy(Graph graph);
int cudaGraphExecDestroy(Executable executable);
int cudaEventCreate(Event* event);
int cudaEventDestroy(Event event);
int cudaEventRecord(Event event, Stream stream);
int cudaDeviceSynchronize();
}

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != 0) {                                                                         \
            std::fprintf(stderr, "%s failed\n", #call);                                            \
            std::exit(9);                                                                          \
        }                                                                                          \
    } while (false)

inline char* device_memory(size_t size) {
    void* memory = nullptr;
    MUST(cudaMalloc(&memory, size));
    return static_cast<char*>(memory);
}

inline char* pinned_memory(size_t size) {
    void* memory = nullptr;
    MUST(cudaMallocHost(&memory, size));
    return static_cast<char*>(memory);
}

inline Stream new_stream() {
    Stream stream = nullptr;
    MUST(cudaStreamCreateWithFlags(&stream, kNonBlocking));
    return stream;
}

inline Event new_event() {
    Event event = nullptr;
    MUST(cudaEventCreate(&event));
    return event;
}

inline void launch_kernel(Stream stream) {
    static const char kernel = 0;
    MUST(cudaLaunchKernel(&kernel, {}, {}, nullptr, 0, stream));
}
