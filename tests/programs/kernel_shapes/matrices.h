// Kernels over two and three dimensions: pitches, tiles, products and stencils.
#pragma once

#include "rig/rig.h"

namespace matrices {

constexpr int kTile = 16;
constexpr int kRadius = 3;

__global__ void scale_2d(float* image, int width, int height, int pitch) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        image[y * pitch + x] *= 2;
    }
}

__global__ void byte_pitch(char* image, size_t pitch, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) {
        return;
    }
    reinterpret_cast<float*>(image + y * pitch)[x] = 0;
}

__global__ void fill_3d(float* volume, Extent size, int row_pitch, int slice_pitch) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < size.x && y < size.y && z < size.z) {
        volume[z * slice_pitch + y * row_pitch + x] = 1;
    }
}

__global__ void add_bias(float* matrix, const float* bias, int rows, int cols, int pitch) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows * cols) {
        int row = i / cols;
        int col = i % cols;
        matrix[row * pitch + col] += bias[col];
    }
}

__global__ void naive_transpose(const float* in, float* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        out[col * rows + row] = in[row * cols + col];
    }
}

__global__ void tiled_transpose(const float* in, float* out, int rows, int cols) {
    __shared__ float tile[kTile][kTile + 1];
    int x = blockIdx.x * kTile + threadIdx.x;
    int y = blockIdx.y * kTile + threadIdx.y;
    for (int j = 0; j < kTile; j += blockDim.y) {
        if (x < cols && y + j < rows) {
            tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * cols + x];
        }
    }
    __syncthreads();
    x = blockIdx.y * kTile + threadIdx.x;
    y = blockIdx.x * kTile + threadIdx.y;
    for (int j = 0; j < kTile; j += blockDim.y) {
        if (x < rows && y + j < cols) {
            out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
        }
    }
}

__global__ void naive_matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && col < n) {
        float sum = 0;
        for (int i = 0; i < k; ++i) {
            sum += a[row * k + i] * b[i * n + col];
        }
        c[row * n + col] = sum;
    }
}

__global__ void tiled_matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[kTile][kTile];
    __shared__ float b_tile[kTile][kTile];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * kTile + ty;
    int col = blockIdx.x * kTile + tx;
    float sum = 0;
    for (int t = 0; t < (k + kTile - 1) / kTile; ++t) {
        a_tile[ty][tx] = row < m && t * kTile + tx < k ? a[row * k + t * kTile + tx] : 0;
        b_tile[ty][tx] = col < n && t * kTile + ty < k ? b[(t * kTile + ty) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < kTile; ++i) {
            sum += a_tile[ty][i] * b_tile[i][tx];
        }
        __syncthreads();
    }
    if (row < m && col < n) {
        c[row * n + col] = sum;
    }
}

__global__ void interior_stencil(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) {
        out[i] = in[i - 1] - 2 * in[i] + in[i + 1];
    }
}

// It reads kRadius elements ahead of `in`.
__global__ void halo_stencil(const float* in, float* out) {
    __shared__ float window[64 + 2 * kRadius];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int local = threadIdx.x + kRadius;
    window[local] = in[i];
    if (threadIdx.x < kRadius) {
        window[local - kRadius] = in[i - kRadius];
        window[local + blockDim.x] = in[i + blockDim.x];
    }
    __syncthreads();
    float sum = 0;
    for (int offset = -kRadius; offset <= kRadius; ++offset) {
        sum += window[local + offset];
    }
    out[i] = sum;
}

__global__ void clamped_stencil(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        out[i] = in[max(i - 1, 0)] + in[i] + in[min(i + 1, n - 1)];
    }
}

__global__ void jacobi(const float* in, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 1;
    int y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (x < width - 1 && y < height - 1) {
        int i = y * width + x;
        out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
    }
}

__global__ void clamped_blur(const float* in, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) {
        return;
    }
    float sum = 0;
    for (int dy = -1; dy <= 1; ++dy) {
        for (int dx = -1; dx <= 1; ++dx) {
            sum += in[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
        }
    }
    out[y * width + x] = sum / 9;
}

inline void launch_pitched() {
    const Geometry plane = covering(37, 21, {16, 8});
    launch("dense_2d", scale_2d, plane, floats("image", 37 * 21), 37, 21, 37);
    launch("pitched_2d", scale_2d, plane, floats("image", 48 * 21), 37, 21, 48);
    launch("window_2d", scale_2d, plane, floats("image", 64 * 30) + 3 * 64 + 5, 37, 21, 64);
    launch("byte_pitch", byte_pitch, plane, values<char>("image", 256 * 21, 0, 9), size_t{256}, 37,
           21);
    const Geometry box{{2, 2, 3}, {8, 4, 2}};
    launch("dense_3d", fill_3d, box, floats("volume", 77 * 5), Extent{11, 7, 5}, 11, 77);
    launch("pitched_3d", fill_3d, box, floats("volume", 160 * 5), Extent{11, 7, 5}, 16, 160);
    launch("divided_dense", add_bias, covering(13 * 29), floats("matrix", 13 * 29),
           floats("bias", 29), 13, 29, 29);
    launch("divided_pitched", add_bias, covering(13 * 29), floats("matrix", 13 * 32),
           floats("bias", 29), 13, 29, 32);
}

template <class Kernel> void launch_matmul(const char* name, Kernel kernel, int m, int n, int k) {
    launch(name, kernel, covering(n, m, {kTile, kTile}), floats("a", m * k), floats("b", k * n),
           floats("c", m * n), m, n, k);
}

inline void launch_tiled() {
    launch("naive_transpose", naive_transpose, covering(37, 21, {16, 8}), floats("in", 777),
           floats("out", 777), 21, 37);
    launch("tiled_transpose", tiled_transpose, {{3, 2}, {kTile, 4}}, floats("in", 777),
           floats("out", 777), 21, 37);
    launch_matmul("naive_matmul", naive_matmul, 19, 23, 35);
    launch_matmul("naive_matmul_no_depth", naive_matmul, 5, 7, 0);
    launch_matmul("tiled_matmul", tiled_matmul, 19, 23, 35);
}

inline void launch_stencils() {
    launch("interior_stencil", interior_stencil, covering(301), floats("in", 301),
           floats("out", 301), 301);
    launch("halo_stencil", halo_stencil, blocks_of(3, 64), floats("in", 210) + 8,
           floats("out", 192));
    launch("clamped_stencil", clamped_stencil, covering(301), floats("in", 320) + 8,
           floats("out", 301), 301);
    launch("jacobi", jacobi, covering(35, 19, {16, 8}), floats("in", 777), floats("out", 777), 37,
           21);
    launch("clamped_blur", clamped_blur, covering(37, 21, {16, 8}), floats("in", 777),
           floats("out", 777), 37, 21);
}

inline void launch_all() {
    launch_pitched();
    launch_tiled();
    launch_stencils();
}

} // namespace matrices
