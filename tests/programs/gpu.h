// One spelling for CUDA and HIP, and some memory and streams to race on.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#if __has_include(<hip/hip_runtime_api.h>)
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define GPU_PINNED_ALLOCATE(pointer, size, flags) hipHostMalloc(pointer, size, flags)
#define GPU_PINNED_FREE hipHostFree
#define GPU_PER_THREAD_MEMSET hipMemsetAsync_spt
constexpr bool kIsHip = true;
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#define GPU_PINNED_ALLOCATE(pointer, size, flags) cudaHostAlloc(pointer, size, flags)
#define GPU_PINNED_FREE cudaFreeHost
#define GPU_PER_THREAD_MEMSET cudaMemsetAsync_ptsz
extern "C" cudaError_t cudaMemsetAsync_ptsz(void*, int, size_t, cudaStream_t);
constexpr bool kIsHip = false;
#endif

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != GPU(Success)) {                                                              \
            std::fprintf(stderr, "%s failed\n", #call);                                            \
            std::exit(9);                                                                          \
        }                                                                                          \
    } while (false)

using Stream = GPU(Stream_t);
using Event = GPU(Event_t);

constexpr size_t kSize = 256;
constexpr Stream kLegacy = nullptr;
inline const Stream kExplicitLegacy = reinterpret_cast<Stream>(1);

inline char* device_memory(int device = 0) {
    void* memory = nullptr;
    MUST(GPU(SetDevice)(device));
    MUST(GPU(Malloc)(&memory, kSize));
    MUST(GPU(SetDevice)(0));
    return static_cast<char*>(memory);
}

inline char* pinned_memory(unsigned flags = 0) {
    void* memory = nullptr;
    MUST(GPU_PINNED_ALLOCATE(&memory, kSize, flags));
    return static_cast<char*>(memory);
}

inline char* managed_memory() {
    void* memory = nullptr;
    MUST(GPU(MallocManaged)(&memory, kSize, GPU(MemAttachGlobal)));
    return static_cast<char*>(memory);
}

inline Stream new_stream(unsigned flags = GPU(StreamNonBlocking), int device = 0) {
    Stream stream = nullptr;
    MUST(GPU(SetDevice)(device));
    MUST(GPU(StreamCreateWithFlags)(&stream, flags));
    MUST(GPU(SetDevice)(0));
    return stream;
}

inline Stream blocking_stream(int device = 0) {
    return new_stream(GPU(StreamDefault), device);
}

inline Event new_event() {
    Event event = nullptr;
    MUST(GPU(EventCreate)(&event));
    return event;
}

inline void fill(void* memory, Stream stream) {
    MUST(GPU(MemsetAsync)(memory, 1, kSize, stream));
}

inline void copy(void* to, const void* from) {
    MUST(GPU(Memcpy)(to, from, kSize, GPU(MemcpyDefault)));
}

inline void copy(void* to, const void* from, Stream stream) {
    MUST(GPU(MemcpyAsync)(to, from, kSize, GPU(MemcpyDefault), stream));
}

// HIP's headers have the call from ROCm 7.1 on.
#if !defined(CUDART_VERSION) && HIP_VERSION < 70100000
struct hipMemcpyAttributes;
extern "C" __attribute__((weak)) hipError_t hipMemcpyBatchAsync(void**, void**, size_t*, size_t,
                                                                hipMemcpyAttributes*, size_t*,
                                                                size_t, size_t*, hipStream_t);
#endif

enum ReadTime { kInStream = 1, kDuringCall, kAnyTime };

struct Copy {
    void* to;
    void* from;
    ReadTime order = kInStream;
};

inline void copy_batch(const std::vector<Copy>& copies, Stream stream) {
    struct Attributes {
        int order, rest[5];
    };
    std::vector<void*> to, from;
    std::vector<size_t> sizes, firsts;
    std::vector<Attributes> attributes;
    for (const Copy& one : copies) {
        firsts.push_back(to.size());
        to.push_back(one.to);
        from.push_back(one.from);
        sizes.push_back(kSize);
        attributes.push_back({one.order, {}});
    }
    const size_t count = copies.size();
    [[maybe_unused]] size_t failed = 0;
#if !defined(CUDART_VERSION)
    MUST(hipMemcpyBatchAsync(to.data(), from.data(), sizes.data(), count,
                             reinterpret_cast<hipMemcpyAttributes*>(attributes.data()),
                             firsts.data(), count, &failed, stream));
#elif CUDART_VERSION >= 13000
    MUST(cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), count,
                              reinterpret_cast<cudaMemcpyAttributes*>(attributes.data()),
                              firsts.data(), count, stream));
#elif CUDART_VERSION >= 12080
    MUST(cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), count,
                              reinterpret_cast<cudaMemcpyAttributes*>(attributes.data()),
                              firsts.data(), count, &failed, stream));
#else
    static_cast<void>(count + (stream != nullptr));
    MUST(cudaErrorNotSupported);
#endif
}

inline void wait_for(Stream stream) {
    MUST(GPU(StreamSynchronize)(stream));
}

inline void order(Stream first, Stream then) {
    const Event event = new_event();
    MUST(GPU(EventRecord)(event, first));
    MUST(GPU(StreamWaitEvent)(then, event, 0));
}

struct Rig {
    bool fixed = false;
    char* device = device_memory();
    char* other_device = device_memory();
    char* pinned = pinned_memory();
    char* other_pinned = pinned_memory();
    char* pageable = static_cast<char*>(std::calloc(kSize, 1));
    char* other_pageable = static_cast<char*>(std::calloc(kSize, 1));
    Stream one = new_stream();
    Stream two = new_stream();

    // A pending upload, and the direct store that races with it unless something has waited.
    void upload(Stream stream) const { copy(device, pinned, stream); }
    void store() const { ++pinned[5]; }

    void wait_if_fixed(Stream stream) const {
        if (fixed) {
            wait_for(stream);
        }
    }

    void order_if_fixed(Stream first, Stream then) const {
        if (fixed) {
            order(first, then);
        }
    }
};
