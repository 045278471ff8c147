// A pinned staging buffer is refilled while its upload is still pending.
//
//     nvcc -cudart shared pinned_reuse.cu -o pinned_reuse
//     hazard-trace run --check --simulate cuda -- ./pinned_reuse [fixed]
#include <cstring>

__global__ void consume(float* batch) {
    batch[threadIdx.x] *= 2;
}

int main(int count, char**) {
    const bool fixed = count > 1;
    constexpr size_t kBytes = 256 * sizeof(float);
    float* staging;
    float* batch;
    cudaStream_t stream;
    cudaEvent_t uploaded;
    cudaMallocHost(&staging, kBytes);
    cudaMalloc(&batch, kBytes);
    cudaStreamCreate(&stream);
    cudaEventCreate(&uploaded);

    for (int step = 0; step < 3; ++step) {
        if (fixed) {
            cudaEventSynchronize(uploaded);
        }
        std::memset(staging, step, kBytes);
        cudaMemcpyAsync(batch, staging, kBytes, cudaMemcpyHostToDevice, stream);
        cudaEventRecord(uploaded, stream);
        consume<<<1, 256, 0, stream>>>(batch);
    }
    return cudaStreamSynchronize(stream);
}
