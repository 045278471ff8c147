// Functors, lambdas, helpers, local arrays and the device's C library.
#pragma once

#include "rig/rig.h"

namespace language {

struct Scale {
    float factor;

    __device__ float operator()(float value) const { return factor * value; }
};

struct AddFrom {
    const float* addends;

    __device__ float operator()(float value) const { return value + addends[threadIdx.x]; }
};

struct Record {
    float fields[6];
};

__device__ int global_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

template <class T, class Function>
__global__ void transform(const T* x, T* y, int n, Function function) {
    int i = global_index();
    if (i < n) {
        y[i] = function(x[i]);
    }
}

template <class Body> __global__ void for_each(int n, Body body) {
    for (int i = global_index(); i < n; i += blockDim.x * gridDim.x) {
        body(i);
    }
}

__device__ __noinline__ float load_at(const float* x, int i) {
    return x[i];
}

__device__ __noinline__ void store_at(float* y, int i, float value) {
    y[i] = value;
}

__device__ __noinline__ float* row_of(float* matrix, int row, int pitch) {
    return matrix + row * pitch;
}

__global__ void through_helpers(const float* x, float* y, int n) {
    int i = global_index();
    if (i < n) {
        store_at(y, i, load_at(x, 2 * i) + load_at(x, 2 * i + 1));
    }
}

__global__ void returned_pointer(float* matrix, int pitch) {
    row_of(matrix, blockIdx.x, pitch)[threadIdx.x] = 0;
}

__device__ void split(int i, int cols, int& row, int& col) {
    row = i / cols;
    col = i - row * cols;
}

__global__ void reference_results(float* y, int n, int cols) {
    int i = global_index();
    if (i < n) {
        int row, col;
        split(i, cols, row, col);
        y[row * cols + col] = row;
    }
}

__global__ void local_array(const float* x, const int* picks, float* y) {
    float window[8];
    for (int j = 0; j < 8; ++j) {
        window[j] = x[threadIdx.x * 8 + j];
    }
    y[threadIdx.x] = window[picks[threadIdx.x]];
}

__global__ void local_pointers(float* a, float* b, float* c) {
    float* outputs[] = {a, b, c};
    outputs[blockIdx.x][threadIdx.x] = 0;
}

__global__ void float_math(const float* x, float* y, int n) {
    int i = global_index();
    if (i < n) {
        y[i] = sinf(x[i]) + powf(fabsf(x[i]), 1.7f);
    }
}

__global__ void double_math(const double* x, double* y, int n) {
    int i = global_index();
    if (i < n) {
        y[i] = cos(x[i]) / sqrt(1 + exp(x[i]));
    }
}

__global__ void resample(const float* x, float* y, int n, float ratio) {
    int i = global_index();
    if (i < n) {
        y[i] = x[static_cast<int>(i * ratio)];
    }
}

__global__ void prints(const float* x, float* y, int n) {
    int i = global_index();
    if (i == 0) {
        printf("%d values from %f\n", n, x[0]);
    }
    if (i < n) {
        y[i] = x[i];
    }
}

__global__ void asserts_on_size(float* y, int n) {
    assert(n > 0 && blockDim.x % 32 == 0);
    int i = global_index();
    if (i < n) {
        y[i] = 0;
    }
}

__global__ void asserts_on_data(const int* x, int* y) {
    assert(x[threadIdx.x] >= 0);
    y[threadIdx.x] = x[threadIdx.x] + 1;
}

__global__ void fixed_memcpy(const Record* x, Record* y) {
    memcpy(&y[threadIdx.x], &x[threadIdx.x], sizeof(Record));
}

__global__ void sized_memcpy(const char* x, char* y, size_t size, size_t pitch) {
    memcpy(y + threadIdx.x * pitch, x + threadIdx.x * size, size);
}

__global__ void sized_memset(char* y, size_t size) {
    memset(y + threadIdx.x * size, 0, size);
}

__global__ void assigned_struct(const Record* x, Record* y) {
    y[threadIdx.x] = x[threadIdx.x];
}

inline Record* records(const char* name, size_t count) {
    return reinterpret_cast<Record*>(floats(name, count * sizeof(Record) / sizeof(float)));
}

inline void launch_functors() {
    launch("functor", transform<float, Scale>, covering(201), floats("x", 201), floats("y", 201),
           201, Scale{2});
    launch("functor_with_pointer", transform<float, AddFrom>, covering(201), floats("x", 201),
           floats("y", 201), 201, AddFrom{floats("addends", 128)});
}

inline void launch_lambdas() {
    float* x = floats("x", 310);
    float* y = floats("y", 301);
    int shift = 9;
    auto shifted = [=] __device__(int i) { y[i] = x[i + shift]; };
    launch("lambda", for_each<decltype(shifted)>, blocks_of(2, 64), 301, shifted);

    float* z = floats("z", 140);
    auto odd = [z] __host__ __device__(int i) { z[2 * i + 1] += 1; };
    launch("host_device_lambda", for_each<decltype(odd)>, blocks_of(2, 64), 70, odd);
}

inline void launch_helpers() {
    launch("noinline_helpers", through_helpers, covering(201), floats("x", 402), floats("y", 201),
           201);
    launch("returned_pointer", returned_pointer, blocks_of(5, 20), floats("matrix", 160), 32);
    launch("reference_results", reference_results, covering(201), floats("y", 201), 201, 17);
    launch("local_array", local_array, blocks_of(1, 20), floats("x", 160), indices("picks", 20, 8),
           floats("y", 20));
    launch("local_pointers", local_pointers, blocks_of(3, 20), floats("a", 20), floats("b", 20),
           floats("c", 20));
}

inline void launch_library_calls() {
    launch("float_math", float_math, covering(201), floats("x", 201), floats("y", 201), 201);
    launch("double_math", double_math, covering(201), values<double>("x", 201, -9, 9),
           values<double>("y", 201, -9, 9), 201);
    launch("float_index", resample, covering(201), floats("x", 302), floats("y", 201), 201, 1.5f);
    launch("printf", prints, covering(201), floats("x", 201), floats("y", 201), 201);
    launch("assert_on_size", asserts_on_size, covering(201), floats("y", 201), 201);
    launch("assert_on_data", asserts_on_data, blocks_of(1, 20), indices("x", 20, 9),
           indices("y", 20, 9));
}

inline void launch_copies() {
    const Geometry block = blocks_of(1, 20);
    launch("fixed_memcpy", fixed_memcpy, block, records("x", 20), records("y", 20));
    launch("sized_memcpy", sized_memcpy, block, values<char>("x", 260, 0, 99),
           values<char>("y", 320, 0, 99), size_t{13}, size_t{16});
    launch("sized_memset", sized_memset, block, values<char>("y", 260, 0, 99), size_t{13});
    launch("assigned_struct", assigned_struct, block, records("x", 20), records("y", 20));
}

inline void launch_all() {
    launch_functors();
    launch_lambdas();
    launch_helpers();
    launch_library_calls();
    launch_copies();
}

} // namespace language
