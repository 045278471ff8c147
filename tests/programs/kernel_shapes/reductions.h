// Kernels whose threads work together: sums, normalised rows and scans.
#pragma once

#include "rig/rig.h"

namespace reductions {

constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kBlock = 128;

__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance >>= 1) {
        value += __shfl_xor_sync(kAllLanes, value, distance);
    }
    return value;
}

__device__ float warp_max(float value) {
    for (int distance = 16; distance > 0; distance >>= 1) {
        value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return value;
}

__global__ void tree_sum(const float* x, float* sums, int n) {
    __shared__ float partial[kBlock];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < n ? x[i] : 0;
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 0; half >>= 1) {
        if (threadIdx.x < half) {
            partial[threadIdx.x] += partial[threadIdx.x + half];
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = partial[0];
    }
}

__global__ void two_per_thread(const float* x, float* sums, unsigned n) {
    DYNAMIC_SHARED(float, scratch);
    unsigned i = blockIdx.x * blockDim.x * 2 + threadIdx.x;
    float sum = i < n ? x[i] : 0;
    if (i + blockDim.x < n) {
        sum += x[i + blockDim.x];
    }
    scratch[threadIdx.x] = sum;
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        if (threadIdx.x % (2 * step) == 0) {
            scratch[threadIdx.x] += scratch[threadIdx.x + step];
        }
    }
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = scratch[0];
    }
}

__global__ void atomic_dot(const float* a, const float* b, float* total, int n) {
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        sum += a[i] * b[i];
    }
    for (int distance = warpSize / 2; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(kAllLanes, sum, distance);
    }
    if ((threadIdx.x & 31) == 0) {
        atomicAdd(total, sum);
    }
}

__global__ void warp_per_row(const float* matrix, const float* x, float* y, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) {
        return;
    }
    float sum = 0;
    for (int col = lane; col < cols; col += 32) {
        sum += matrix[row * cols + col] * x[col];
    }
    sum = warp_sum(sum);
    if (lane == 0) {
        y[row] = sum;
    }
}

__global__ void column_sums(const float* matrix, float* sums, int rows, int cols, int pitch) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col < cols) {
        float sum = 0;
        for (int row = 0; row < rows; ++row) {
            sum += matrix[row * pitch + col];
        }
        sums[col] = sum;
    }
}

__global__ void softmax(const float* x, float* y, int cols) {
    x += static_cast<size_t>(blockIdx.x) * cols;
    y += static_cast<size_t>(blockIdx.x) * cols;
    float largest = -INFINITY;
    for (int col = threadIdx.x; col < cols; col += blockDim.x) {
        largest = fmaxf(largest, x[col]);
    }
    largest = warp_max(largest);
    float sum = 0;
    for (int col = threadIdx.x; col < cols; col += blockDim.x) {
        y[col] = expf(x[col] - largest);
        sum += y[col];
    }
    sum = warp_sum(sum);
    for (int col = threadIdx.x; col < cols; col += blockDim.x) {
        y[col] /= sum;
    }
}

__global__ void layer_norm(const float* x, const float* gain, float* y, int rows, int cols) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) {
        return;
    }
    float sum = 0, squares = 0;
    for (int col = threadIdx.x; col < cols; col += warpSize) {
        float value = x[row * cols + col];
        sum += value;
        squares += value * value;
    }
    float mean = warp_sum(sum) / cols;
    float scale = rsqrtf(warp_sum(squares) / cols - mean * mean + 1e-5f);
    for (int col = threadIdx.x; col < cols; col += warpSize) {
        y[row * cols + col] = (x[row * cols + col] - mean) * scale * gain[col];
    }
}

__global__ void block_scan(const float* x, float* y, float* totals, int n) {
    __shared__ float sums[kBlock];
    unsigned thread = threadIdx.x;
    int i = blockIdx.x * kBlock + thread;
    sums[thread] = i < n ? x[i] : 0;
    for (unsigned distance = 1; distance < kBlock; distance <<= 1) {
        __syncthreads();
        float earlier = thread >= distance ? sums[thread - distance] : 0;
        __syncthreads();
        sums[thread] += earlier;
    }
    if (i < n) {
        y[i] = sums[thread];
    }
    if (thread == kBlock - 1) {
        totals[blockIdx.x] = sums[thread];
    }
}

inline void launch_all() {
    launch("tree_sum", tree_sum, covering(1001, kBlock), floats("x", 1001), floats("sums", 8),
           1001);
    launch("two_per_thread", two_per_thread, {{4}, {kBlock}, kBlock * sizeof(float)},
           floats("x", 901), floats("sums", 4), 901u);
    launch("atomic_dot", atomic_dot, blocks_of(2, 64), floats("a", 1001), floats("b", 1001),
           floats("total", 4) + 2, 1001);
    launch("warp_per_row", warp_per_row, covering(11 * 32), floats("matrix", 11 * 75),
           floats("x", 75), floats("y", 11), 11, 75);
    launch("column_sums", column_sums, covering(45), floats("matrix", 9 * 48), floats("sums", 45),
           9, 45, 48);
    launch("softmax", softmax, blocks_of(7, 32), floats("x", 7 * 101), floats("y", 7 * 101), 101);
    launch("softmax_short_rows", softmax, blocks_of(7, 32), floats("x", 35), floats("y", 35), 5);
    launch("layer_norm", layer_norm, {{3}, {32, 4}}, floats("x", 10 * 70), floats("gain", 70),
           floats("y", 10 * 70), 10, 70);
    launch("block_scan", block_scan, covering(301, kBlock), floats("x", 301), floats("y", 301),
           floats("totals", 3), 301);
}

} // namespace reductions
