// Kernels that an analysis of addresses cannot be expected to follow.
#pragma once

#include "rig/rig.h"

namespace opaque {

__device__ __noinline__ void visit_subtree(float* nodes, int node, int size) {
    if (node >= size) {
        return;
    }
    visit_subtree(nodes, 2 * node + 1, size);
    nodes[node] += 1;
    visit_subtree(nodes, 2 * node + 2, size);
}

__global__ void recursion(float* nodes, int size) {
    visit_subtree(nodes + threadIdx.x * size, 0, size);
}

using Writer = void (*)(float*, int);

__device__ __noinline__ void write_near(float* y, int i) {
    y[i] = 1;
}

__device__ __noinline__ void write_far(float* y, int i) {
    y[i + 100] = 2;
}

__device__ __noinline__ void call_writer(Writer writer, float* y) {
    writer(y, threadIdx.x);
}

__global__ void function_pointer(const int* choices, float* y) {
    call_writer(choices[threadIdx.x] ? write_far : write_near, y);
}

struct Placement {
    __device__ virtual void write(float* y, int i) const { y[i] = 1; }
};

struct SpreadPlacement : Placement {
    __device__ void write(float* y, int i) const override { y[3 * i + 1] = 2; }
};

__device__ __noinline__ void place(const Placement& placement, float* y) {
    placement.write(y, threadIdx.x);
}

__global__ void virtual_call(const int* choices, float* y) {
    Placement dense;
    SpreadPlacement spread;
    place(choices[threadIdx.x] ? spread : dense, y);
}

// The pointer leaves the thread through shared memory. Every thread stores the same one.
__global__ void pointer_in_shared_memory(float* y) {
    __shared__ float* volatile row;
    row = y + blockIdx.x * blockDim.x;
    __syncthreads();
    row[threadIdx.x] = 0;
}

__global__ void pointer_in_memory(float* const* rows) {
    rows[blockIdx.x][threadIdx.x] = 0;
}

inline void launch_all() {
    launch("recursion", recursion, blocks_of(1, 4), floats("nodes", 4 * 21), 21);
    launch("function_pointer", function_pointer, blocks_of(1, 20), indices("choices", 20, 2),
           floats("y", 120));
    launch("virtual_call", virtual_call, blocks_of(1, 20), indices("choices", 20, 2),
           floats("y", 60));
    launch("pointer_in_shared_memory", pointer_in_shared_memory, blocks_of(2, 20), floats("y", 40));
    float* const rows[] = {floats("first", 20), floats("second", 20)};
    launch("pointer_in_memory", pointer_in_memory, blocks_of(2, 20), upload("rows", rows, 2));
}

} // namespace opaque
