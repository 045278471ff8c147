// CUDA's keywords, types and built-in functions for the host's compiler.
//
// Threads run one after the other, so barriers and shuffles do nothing. No address in global memory
// may depend on what another thread puts in shared memory or in a shuffle.
#pragma once

#include <stddef.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define DYNAMIC_SHARED(Type, name) static Type name[4096]

constexpr int warpSize = 32;

struct alignas(16) float4 {
    float x, y, z, w;
};

struct alignas(4) ushort2 {
    unsigned short x, y;
};

inline void __syncthreads() {}
inline void __threadfence() {}

template <class T> T __shfl_down_sync(unsigned, T value, int) {
    return value;
}

template <class T> T __shfl_xor_sync(unsigned, T value, int) {
    return value;
}

template <class T> T __ldg(const T* address) {
    return *address;
}

template <class A, class B> auto min(A a, B b) {
    using Common = decltype(a + b);
    return Common(a) < Common(b) ? Common(a) : Common(b);
}

template <class A, class B> auto max(A a, B b) {
    using Common = decltype(a + b);
    return Common(a) > Common(b) ? Common(a) : Common(b);
}

inline float rsqrtf(float value) {
    return 1 / sqrtf(value);
}

template <class T> T atomicAdd(T* address, T value) {
    const T old = *address;
    *address = old + value;
    return old;
}

template <class T> T atomicCAS(T* address, T expected, T value) {
    const T old = *address;
    *address = old == expected ? value : old;
    return old;
}

// The C library is not instrumented, so its accesses would be missed.
inline void copy_bytes(void* to, const void* from, size_t size) {
    for (size_t i = 0; i < size; ++i) {
        static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
    }
}

inline void set_bytes(void* to, int value, size_t size) {
    for (size_t i = 0; i < size; ++i) {
        static_cast<char*>(to)[i] = static_cast<char>(value);
    }
}

// Standard output is the log of accesses.
inline void print_nothing(const char*, ...) {}

#define memcpy copy_bytes
#define memset set_bytes
#define printf print_nothing
