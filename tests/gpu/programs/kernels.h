// The kernels, for one block of threads. kernels.ptx has the same.
#pragma once

#include "api.h"

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define THREAD __builtin_amdgcn_workitem_id_x()
#elif defined(__CUDACC__)
#define THREAD threadIdx.x
#endif

__device__ float table[gpu::kSmallCount];

__global__ void fill(float* out, float value) {
    for (unsigned index = THREAD; index < gpu::kCount; index += gpu::kThreads) {
        out[index] = value;
    }
}

__global__ void add(const float* in, float* out, float amount) {
    for (unsigned index = THREAD; index < gpu::kCount; index += gpu::kThreads) {
        out[index] = in[index] + amount;
    }
}

// Takes time. With no rounds it touches no memory.
__global__ void spin(float* out, unsigned rounds) {
    float value = 0;
    for (unsigned round = 0; round < rounds; ++round) {
        value = value * 0.5f + 1;
    }
    if (rounds != 0) {
        out[THREAD] = value;
    }
}
