// Kernels with every kind of parameter, for CUDA and HIP.
#pragma once

struct Job {
    char flag;
    float* target;
    int count;
};

struct Table {
    int padding[2000];
    float* target;
};

__global__ void fill(int count, float* target) {
    *target = static_cast<float>(count);
}

template <class Value> __global__ void peek(const Value* source, Value* result) {
    *result = *source;
}

__global__ void run(short, Job job) {
    *job.target = 1;
}

#ifdef LARGE_PARAMETERS
__global__ void run_table(Table table) {
    *table.target = 1;
}
#endif

extern "C" __global__ void plain(char, float* target) {
    *target = 2;
}
