// guarded_kernels pinned|managed [fixed]: the host reads what a kernel may still be writing.
#include <cstring>

__global__ void fill(float* target) {
    target[threadIdx.x] = 1;
}

int main(int count, char** arguments) {
    constexpr size_t kSize = 3 * 4096;
    float* memory = nullptr;
    float* device = nullptr;
    cudaMalloc(&device, kSize);
    if (std::strcmp(arguments[1], "managed") == 0) {
        cudaMallocManaged(&memory, kSize);
    } else {
        cudaMallocHost(&memory, kSize);
    }
    fill<<<1, 32>>>(memory);
    cudaMemcpyAsync(memory + 2000, device, sizeof(float), cudaMemcpyDefault);
    if (count > 2) {
        cudaDeviceSynchronize();
    }
    const volatile float* values = memory;
    const float of_kernel = values[5];
    const float of_copy = values[2000];
    cudaDeviceSynchronize();
    return of_kernel + of_copy > 1;
}
