// Kernels over one dimension: guards, grid-stride loops, chunks, vectors, strides and wrap-around.
#pragma once

#include "rig/rig.h"

namespace elementwise {

template <class Index> __global__ void add(const float* a, const float* b, float* sum, Index n) {
    Index i = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) {
        sum[i] = a[i] + b[i];
    }
}

template <class Index> __global__ void saxpy(Index n, float a, const float* x, float* y) {
    const Index i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) {
        return;
    }
    y[i] = a * x[i] + y[i];
}

__global__ void unguarded(float* y) {
    y[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

__global__ void fill_range(float* y, int first, int last) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= first && i <= last) {
        y[i] = 0;
    }
}

__global__ void widen(const unsigned char* x, double* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[i] = x[i] / 255.0;
    }
}

template <class Index> __global__ void grid_stride(const float* x, float* y, Index n) {
    const Index stride = static_cast<Index>(blockDim.x) * gridDim.x;
    for (Index i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        y[i] = fmaxf(x[i], 0);
    }
}

__global__ void pointer_walk(float* begin, float* end) {
    for (float* p = begin + threadIdx.x; p < end; p += blockDim.x) {
        *p *= 2;
    }
}

__global__ void chunks(const float* x, float* y, int n, int chunk) {
    int begin = (blockIdx.x * blockDim.x + threadIdx.x) * chunk;
    int end = min(begin + chunk, n);
    for (int i = begin; i < end; ++i) {
        y[i] = x[i] + 1;
    }
}

template <int Items> __global__ void unrolled(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x * Items + threadIdx.x;
#pragma unroll
    for (int item = 0; item < Items; ++item, i += blockDim.x) {
        if (i < n) {
            y[i] = -x[i];
        }
    }
}

__device__ __forceinline__ void double_four(const float* x, float* y, int group) {
    float4 v = reinterpret_cast<const float4*>(x)[group];
    v.x *= 2;
    v.y *= 2;
    v.z *= 2;
    v.w *= 2;
    reinterpret_cast<float4*>(y)[group] = v;
}

__global__ void float4_with_tail(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n / 4) {
        double_four(x, y, i);
    }
    if (i < n % 4) {
        y[n - 1 - i] = 2 * x[n - 1 - i];
    }
}

__global__ void pairs_with_tail(const unsigned short* x, unsigned short* y, int n) {
    int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 1 < n) {
        ushort2 pair = *reinterpret_cast<const ushort2*>(x + i);
        pair.x ^= 0x8000;
        pair.y ^= 0x8000;
        *reinterpret_cast<ushort2*>(y + i) = pair;
    } else if (i < n) {
        y[i] = x[i] ^ 0x8000;
    }
}

// The two paths cover different amounts, so the bytes show which one was taken.
__global__ void by_alignment(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if ((reinterpret_cast<uintptr_t>(x) | reinterpret_cast<uintptr_t>(y)) % sizeof(float4) == 0) {
        if (i < n / 4) {
            double_four(x, y, i);
        }
    } else if (i < n) {
        y[i] = 2 * x[i];
    }
}

__global__ void strided(const float* x, int x_step, float* y, int y_step, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[i * y_step] = x[i * x_step];
    }
}

__global__ void reversed(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[n - 1 - i] = x[i];
    }
}

__global__ void even_only(float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && i % 2 == 0) {
        y[i] = 0;
    }
}

__global__ void ring(const float* x, float* slots, int n, unsigned head, unsigned mask) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        slots[(head + i) & mask] = x[i];
    }
}

__global__ void butterfly(const float* x, float* y, unsigned distance) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + x[i ^ distance];
}

// Threads below `first` wrap to a huge index, which fails the guard.
__global__ void wrapped_guard(float* y, unsigned first, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x - first;
    if (i < count) {
        y[i] = 1;
    }
}

__global__ void wrapped_sum(float* y, unsigned base, unsigned shift) {
    y[base + threadIdx.x + shift] = 1;
}

__global__ void narrowed(float* y, int start) {
    y[static_cast<unsigned char>(start + threadIdx.x)] = 1;
}

template <class Index> void launch_add(const char* name, Index n) {
    launch(name, add<Index>, covering(n), floats("a", n), floats("b", n), floats("sum", n), n);
}

template <class Index> void launch_saxpy(const char* name, Index n) {
    launch(name, saxpy<Index>, covering(n), n, 2.0f, floats("x", n), floats("y", n));
}

template <class Index> void launch_grid_stride(const char* name, unsigned blocks, Index n) {
    launch(name, grid_stride<Index>, blocks_of(blocks, 64), floats("x", n), floats("y", n), n);
}

inline void launch_guarded() {
    launch_add<int>("add_int", 1001);
    launch_add<int>("add_whole_blocks", 512);
    launch_add<int>("add_part_of_a_block", 5);
    launch_add<int>("add_nothing", 0);
    launch_add<unsigned>("add_unsigned", 1001);
    launch_add<size_t>("add_size_t", 1001);
    launch_add<long>("add_long", 1001);
    launch_saxpy<int>("saxpy_int", 777);
    launch_saxpy<unsigned>("saxpy_unsigned", 129);
    launch_saxpy<size_t>("saxpy_size_t", 127);
    launch_saxpy<long>("saxpy_long", 1);
    launch("saxpy_negative_size", saxpy<int>, covering(9), -3, 2.0f, floats("x", 9),
           floats("y", 9));
    float* arena = floats("arena", 1000);
    launch("add_in_one_allocation", add<int>, covering(201), arena + 7, arena + 300, arena + 650,
           201);
    launch("unguarded", unguarded, blocks_of(3, 96), floats("y", 400) + 33);
    launch("fill_range", fill_range, covering(500), floats("y", 500), 37, 401);
    launch("widen", widen, covering(333), values<unsigned char>("x", 340, 0, 255) + 3,
           values<double>("y", 333, -1, 1), 333);
}

inline void launch_loops() {
    launch_grid_stride<int>("grid_stride_few_threads", 3, 2001);
    launch_grid_stride<int>("grid_stride_many_threads", 8, 301);
    launch_grid_stride<int>("grid_stride_nothing", 2, 0);
    launch_grid_stride<size_t>("grid_stride_size_t_few_threads", 2, 1027);
    launch_grid_stride<size_t>("grid_stride_size_t_many_threads", 4, 77);
    float* walked = floats("y", 500);
    launch("pointer_walk", pointer_walk, blocks_of(1, 64), walked + 10, walked + 411);
    launch("chunks", chunks, blocks_of(3, 64), floats("x", 1003), floats("y", 1003), 1003, 7);
    launch("unrolled", unrolled<4>, blocks_of(3, 64), floats("x", 700), floats("y", 700), 700);
}

inline void launch_vectors() {
    launch("float4_with_tail", float4_with_tail, covering(250), floats("x", 1003),
           floats("y", 1003), 1003);
    launch("float4_only_tail", float4_with_tail, covering(1), floats("x", 3), floats("y", 3), 3);
    launch("pairs_with_tail", pairs_with_tail, covering(151),
           values<unsigned short>("x", 301, 0, 999), values<unsigned short>("y", 301, 0, 999), 301);
    launch("aligned", by_alignment, covering(203), floats("x", 210) + 4, floats("y", 203), 203);
    launch("misaligned", by_alignment, covering(203), floats("x", 210) + 1, floats("y", 203), 203);
}

inline void launch_index_arithmetic() {
    launch("strided", strided, covering(150), floats("x", 450), 3, floats("y", 760) + 2, 5, 150);
    launch("broadcast", strided, covering(150), floats("x", 1), 0, floats("y", 150), 1, 150);
    launch("reversed", reversed, covering(301), floats("x", 301), floats("y", 301), 301);
    launch("even_only", even_only, covering(301), floats("y", 301), 301);
    launch("ring", ring, covering(100), floats("x", 100), floats("slots", 256), 100, 200u, 255u);
    launch("butterfly", butterfly, blocks_of(3, 32), floats("x", 128), floats("y", 96), 64u);
    launch("wrapped_guard", wrapped_guard, covering(300), floats("y", 200), 70u, 200u);
    launch("wrapped_sum", wrapped_sum, blocks_of(1, 64), floats("y", 100), 0xfffffff0u, 0x20u);
    launch("narrowed", narrowed, blocks_of(1, 64), floats("y", 300), 230);
}

inline void launch_all() {
    launch_guarded();
    launch_loops();
    launch_vectors();
    launch_index_arithmetic();
}

} // namespace elementwise
