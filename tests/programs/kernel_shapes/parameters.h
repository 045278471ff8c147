// The ways in which a pointer reaches a kernel, and in which its type can mislead.
#pragma once

#include "rig/rig.h"

__constant__ float filter_taps[5];
__device__ unsigned launch_count;

namespace parameters {

__device__ float lookup_table[96];
__device__ float staging[200];

constexpr int kTensors = 4;

struct Span {
    float* data;
    int size;

    __device__ float& operator[](int i) const { return data[i]; }
};

struct Transfer {
    char tag;
    Span from;
    short shift;
    Span to;
    float* unused;
};

struct TensorList {
    float* data[kTensors];
    int sizes[kTensors];
};

struct Particle {
    float position, velocity, mass;
    int kind;
};

__global__ void optional(const float* x, const float* bias, float* y, float* copy, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float value = x[i] + (bias ? bias[i] : 0);
        y[i] = value;
        if (copy != nullptr) {
            copy[i] = value;
        }
    }
}

__global__ void ping_pong(float* ping, float* pong, bool is_forward, int n) {
    const float* from = is_forward ? ping : pong;
    float* to = is_forward ? pong : ping;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        to[i] = from[i] + 1;
    }
}

__global__ void concatenate(const float* a, int a_size, const float* b, int b_size, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < a_size + b_size) {
        y[i] = i < a_size ? a[i] : b[i - a_size];
    }
}

__global__ void unused_pointer(float*, float* y) {
    y[threadIdx.x] = 0;
}

__global__ void compared_pointer(float* other, float* y) {
    y[threadIdx.x] = other == y ? 1 : 2;
}

__global__ void mutable_but_read(float* x, float* y) {
    y[threadIdx.x] = x[threadIdx.x];
}

__global__ void const_but_written(const float* y) {
    const_cast<float*>(y)[threadIdx.x] = 0;
}

__global__ void address_as_integer(uintptr_t address) {
    reinterpret_cast<float*>(address)[threadIdx.x] = 0;
}

__global__ void __launch_bounds__(128)
    read_only_cache(const float* __restrict__ a, const float* b, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[i] = a[i] * __ldg(&b[i]);
    }
}

__global__ void spans(Span from, Span to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < from.size && i < to.size) {
        to[i] = from[i];
    }
}

__global__ void nested_struct(const Transfer transfer) {
    for (int i = threadIdx.x; i < transfer.from.size; i += blockDim.x) {
        transfer.to.data[i + transfer.shift] = transfer.from.data[i] + transfer.tag;
    }
}

__global__ void tensor_list(TensorList list) {
    float* data = list.data[blockIdx.x];
    for (int i = threadIdx.x; i < list.sizes[blockIdx.x]; i += blockDim.x) {
        data[i] *= 2;
    }
}

__global__ void array_of_structs(Particle* particles, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        particles[i].position += particles[i].velocity;
    }
}

__global__ void constant_filter(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float sum = 0;
        for (int tap = 0; tap < 5; ++tap) {
            sum += filter_taps[tap] * x[i + tap];
        }
        y[i] = sum;
    }
}

__global__ void count_launch() {
    if (threadIdx.x == 0) {
        atomicAdd(&launch_count, 1u);
    }
}

__global__ void between_variables(int first) {
    staging[first + threadIdx.x] = lookup_table[threadIdx.x];
}

inline void launch_chosen_pointers() {
    float* const absent = nullptr;
    launch("optional_absent", optional, covering(201), floats("x", 201), absent, floats("y", 201),
           absent, 201);
    launch("optional_present", optional, covering(201), floats("x", 201), floats("bias", 201),
           floats("y", 201), floats("copy", 201), 201);
    launch("flag_set", ping_pong, covering(99), floats("ping", 99), floats("pong", 99), true, 99);
    launch("flag_clear", ping_pong, covering(99), floats("ping", 99), floats("pong", 99), false,
           99);
    launch("concatenate", concatenate, covering(201), floats("a", 150), 150, floats("b", 51), 51,
           floats("y", 201));
}

inline void launch_misleading_types() {
    const Geometry block = blocks_of(1, 48);
    launch("unused_pointer", unused_pointer, block, floats("unused", 48), floats("y", 48));
    launch("compared_pointer", compared_pointer, block, floats("other", 48), floats("y", 48));
    launch("mutable_but_read", mutable_but_read, block, floats("x", 48), floats("y", 48));
    launch("const_but_written", const_but_written, block, floats("y", 48));
    launch("address_as_integer", address_as_integer, block,
           reinterpret_cast<uintptr_t>(floats("y", 48)));
    launch("read_only_cache", read_only_cache, covering(201), floats("a", 201), floats("b", 201),
           floats("y", 201), 201);
}

inline void launch_structs() {
    launch("spans", spans, covering(201), Span{floats("from", 201), 201},
           Span{floats("to", 170), 170});
    launch("nested_struct", nested_struct, blocks_of(1, 64),
           Transfer{
               't', {floats("from", 150), 150}, 9, {floats("to", 159), 159}, floats("unused", 9)});
    launch("tensor_list", tensor_list, blocks_of(3, 32),
           TensorList{{floats("a", 70), floats("b", 5), floats("c", 33), floats("unused", 9)},
                      {70, 5, 33, 9}});
    launch("array_of_structs", array_of_structs, covering(70),
           reinterpret_cast<Particle*>(floats("particles", 70 * 4)), 70);
}

inline void launch_variables() {
    fill_variable("filter_taps", filter_taps, -9, 9);
    launch("constant_variable", constant_filter, covering(201), floats("x", 205), floats("y", 201),
           201);
    declare_variable("launch_count", launch_count);
    launch("device_variable", count_launch, blocks_of(2, 32));
    fill_variable("parameters::lookup_table", lookup_table, -9, 9);
    declare_variable("parameters::staging", staging);
    launch("device_arrays", between_variables, blocks_of(1, 48), 30);
}

inline void launch_all() {
    launch_chosen_pointers();
    launch_misleading_types();
    launch_structs();
    launch_variables();
}

} // namespace parameters
