// Loops and branches of other forms than a guard and a rising counter.
#pragma once

#include "rig/rig.h"

namespace control_flow {

enum class Step { Copy, Clear, Accumulate, Negate, Skip };

__global__ void triangular(const float* lower, const float* x, float* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < n) {
        float sum = 0;
        for (int col = 0; col <= row; ++col) {
            sum += lower[row * n + col] * x[col];
        }
        y[row] = sum;
    }
}

__global__ void causal_mask(float* scores, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < n && col < n && col > row) {
        scores[row * n + col] = -INFINITY;
    }
}

__global__ void suffix_sums(const float* x, float* y, int cols) {
    float sum = 0;
    for (int col = cols - 1; col >= 0; --col) {
        sum += x[threadIdx.x * cols + col];
        y[threadIdx.x * cols + col] = sum;
    }
}

__global__ void unsigned_countdown(float* y, unsigned count) {
    float* row = y + threadIdx.x * count;
    while (count-- > 0) {
        row[count] = 0;
    }
}

__global__ void at_least_once(float* y, int n) {
    int i = threadIdx.x;
    do {
        y[i] = 1;
        i += blockDim.x;
    } while (i < n);
}

__global__ void break_at_end(float* y, int n) {
    for (int round = 0; round < 100; ++round) {
        int i = round * blockDim.x + threadIdx.x;
        if (i >= n) {
            break;
        }
        y[i] = round;
    }
}

__global__ void break_on_data(const float* x, int* lengths, int cols) {
    int col = 0;
    for (; col < cols; ++col) {
        if (x[threadIdx.x * cols + col] <= 0) {
            break;
        }
    }
    lengths[threadIdx.x] = col;
}

__global__ void skip_diagonal(float* matrix, int n) {
    int row = threadIdx.x;
    for (int col = 0; col < n; ++col) {
        if (col == row) {
            continue;
        }
        matrix[row * n + col] = 0;
    }
}

__global__ void doubling(float* y, int n) {
    for (int i = 1; i < n; i *= 2) {
        y[i + threadIdx.x] = 1;
    }
}

__device__ void apply_step(Step step, const float* x, float* y, int i) {
    switch (step) {
    case Step::Copy:
        y[i] = x[i];
        break;
    case Step::Clear:
        y[i] = 0;
        break;
    case Step::Accumulate:
        y[i] += x[i];
        break;
    case Step::Negate:
        y[i] = -y[i];
        break;
    case Step::Skip:
        break;
    }
}

__global__ void switch_on_scalar(Step step, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        apply_step(step, x, y, i);
    }
}

__global__ void switch_on_data(const int* steps, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        apply_step(static_cast<Step>(steps[i]), x, y, i);
    }
}

__global__ void float_flag(const float* x, float* y, float beta) {
    y[threadIdx.x] = beta == 0 ? 1 : beta * x[threadIdx.x];
}

__global__ void last_thread_signals(int* flag) {
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == blockDim.x - 1) {
        __threadfence();
        *static_cast<volatile int*>(flag) = 1;
    }
}

inline void launch_loops() {
    launch("triangular", triangular, covering(27), floats("lower", 27 * 27), floats("x", 27),
           floats("y", 27), 27);
    launch("causal_mask", causal_mask, covering(21, 21, {8, 8}), floats("scores", 21 * 21), 21);
    launch("suffix_sums", suffix_sums, blocks_of(1, 9), floats("x", 117), floats("y", 117), 13);
    launch("unsigned_countdown", unsigned_countdown, blocks_of(1, 9), floats("y", 117), 13u);
    launch("do_while", at_least_once, blocks_of(1, 32), floats("y", 201), 201);
    launch("do_while_once", at_least_once, blocks_of(1, 32), floats("y", 32), 0);
    launch("break_at_end", break_at_end, blocks_of(1, 32), floats("y", 201), 201);
    launch("break_on_data", break_on_data, blocks_of(1, 9), floats("x", 117),
           indices("lengths", 9, 1), 13);
    launch("skip_diagonal", skip_diagonal, blocks_of(1, 13), floats("matrix", 169), 13);
    launch("doubling", doubling, blocks_of(1, 2), floats("y", 300), 300);
}

inline void launch_switch(const char* name, Step step) {
    launch(name, switch_on_scalar, covering(201), step, floats("x", 201), floats("y", 201), 201);
}

inline void launch_branches() {
    launch_switch("switch_to_copy", Step::Copy);
    launch_switch("switch_to_clear", Step::Clear);
    launch_switch("switch_to_skip", Step::Skip);
    launch("switch_on_data", switch_on_data, covering(201), indices("steps", 201, 5),
           floats("x", 201), floats("y", 201), 201);
    launch("float_flag_zero", float_flag, blocks_of(1, 64), floats("x", 64), floats("y", 64), 0.0f);
    launch("float_flag_set", float_flag, blocks_of(1, 64), floats("x", 64), floats("y", 64), 0.5f);
    launch("last_thread_signals", last_thread_signals, blocks_of(3, 64), indices("flag", 4, 1) + 1);
}

inline void launch_all() {
    launch_loops();
    launch_branches();
}

} // namespace control_flow
