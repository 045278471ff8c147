// Prints what a kernel left in memory that held 1: it would be 2 if the kernel had run.
#include <cstdio>

__global__ void increment(int* value) {
    ++*value;
}

int main() {
    int* value = nullptr;
    cudaMallocManaged(&value, sizeof(int));
    *value = 1;
    increment<<<1, 1>>>(value);
    const bool failed = cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess;
    std::printf("%d\n", *value);
    return failed;
}
