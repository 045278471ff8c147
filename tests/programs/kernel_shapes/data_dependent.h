// Kernels in which data decides an address, or whether an access happens.
#pragma once

#include "rig/rig.h"

namespace data_dependent {

constexpr int kBins = 64;

__global__ void gather(const float* table, const int* picks, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[i] = table[picks[i]];
    }
}

__global__ void scatter(const float* x, const int* picks, float* table, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        table[picks[i]] = x[i];
    }
}

__global__ void embedding(const float* table, const int* tokens, float* y, int width) {
    const float* row = table + static_cast<size_t>(tokens[blockIdx.x]) * width;
    for (int col = threadIdx.x; col < width; col += blockDim.x) {
        y[blockIdx.x * width + col] = row[col];
    }
}

__global__ void histogram(const unsigned char* bytes, unsigned* counts, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        atomicAdd(&counts[bytes[i]], 1u);
    }
}

__global__ void shared_histogram(const int* keys, unsigned* counts, int n) {
    __shared__ unsigned local[kBins];
    if (threadIdx.x < kBins) {
        local[threadIdx.x] = 0;
    }
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        atomicAdd(&local[keys[i]], 1u);
    }
    __syncthreads();
    if (threadIdx.x < kBins) {
        atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
    }
}

__global__ void spmv(const int* starts, const int* columns, const float* entries, const float* x,
                     float* y, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        float sum = 0;
        for (int j = starts[row]; j < starts[row + 1]; ++j) {
            sum += entries[j] * x[columns[j]];
        }
        y[row] = sum;
    }
}

__global__ void keep_positive(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && x[i] > 0) {
        y[i] = x[i];
    }
}

__global__ void clamp_in_place(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && x[i] < 0) {
        x[i] = 0;
    }
}

__global__ void compact(const float* x, float* kept, int* count, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && x[i] > 0) {
        kept[atomicAdd(count, 1)] = x[i];
    }
}

__global__ void size_in_memory(const int* size, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < *size) {
        y[i] = 1;
    }
}

__global__ void leave_if_done(const int* done, float* y) {
    if (*done) {
        return;
    }
    y[threadIdx.x] = 1;
}

__global__ void select_by_mask(const int* mask, const float* a, const float* b, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[i] = mask[i] ? a[i] : b[i];
    }
}

__global__ void binary_search(const int* sorted, int size, const int* keys, int* places, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) {
        return;
    }
    int key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    places[i] = low;
}

__global__ void compare_and_swap(const int* x, int* largest, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int seen = *largest, expected;
        do {
            expected = seen;
            seen = atomicCAS(largest, expected, max(expected, x[i]));
        } while (seen != expected);
    }
}

inline void launch_indexed() {
    launch("gather", gather, covering(201), floats("table", 520) + 20, indices("picks", 201, 500),
           floats("y", 201), 201);
    launch("scatter", scatter, covering(201), floats("x", 201), indices("picks", 201, 500),
           floats("table", 500), 201);
    launch("embedding", embedding, blocks_of(9, 32), floats("table", 50 * 45),
           indices("tokens", 9, 50), floats("y", 9 * 45), 45);
    launch("histogram", histogram, blocks_of(2, 64), values<unsigned char>("bytes", 999, 0, 255),
           values<unsigned>("counts", 256, 0, 9), 999);
    launch("shared_histogram", shared_histogram, covering(301), indices("keys", 301, kBins),
           values<unsigned>("counts", kBins, 0, 9), 301);
    launch("spmv", spmv, covering(70), row_starts("starts", 70, 5), indices("columns", 350, 90),
           floats("entries", 350), floats("x", 90), floats("y", 70), 70);
    launch("binary_search", binary_search, covering(50), row_starts("sorted", 99, 3), 100,
           indices("keys", 50, 300), indices("places", 50, 1), 50);
}

inline void launch_conditional() {
    launch("keep_positive", keep_positive, covering(201), floats("x", 201), floats("y", 201), 201);
    launch("clamp_in_place", clamp_in_place, covering(201), floats("x", 201), 201);
    launch("compact", compact, covering(201), floats("x", 201), floats("kept", 201),
           indices("count", 1, 1), 201);
    launch("size_in_memory", size_in_memory, covering(201), indices("size", 1, 202),
           floats("y", 201));
    launch("leave_if_done", leave_if_done, blocks_of(1, 64), indices("done", 1, 2),
           floats("y", 64));
    launch("select_by_mask", select_by_mask, covering(201), indices("mask", 201, 2),
           floats("a", 201), floats("b", 201), floats("y", 201), 201);
    launch("compare_and_swap", compare_and_swap, covering(70), indices("x", 70, 99),
           indices("largest", 1, 9), 70);
}

inline void launch_all() {
    launch_indexed();
    launch_conditional();
}

} // namespace data_dependent
