// Prints what a kernel left in memory that held 1: it would be 2 if the kernel had run. Then
// prints what came back from a variable.
#include <cstdio>

__constant__ int taps[4];

__global__ void increment(int* value) {
    *value += 1 + taps[0];
}

int main() {
    int* value = nullptr;
    cudaMallocManaged(&value, sizeof(int));
    *value = 1;
    increment<<<1, 1>>>(value);
    const bool failed = cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess;
    int sent = 7, received = 0;
    cudaMemcpyToSymbol(taps, &sent, sizeof(sent), 3 * sizeof(int));
    cudaMemcpyFromSymbol(&received, taps, sizeof(received), 3 * sizeof(int));
    std::printf("%d %d\n", *value, received);
    return failed;
}
