// One kernel is launched from two places, each racing with the same memset unless given "fixed".
__global__ void scale(float* values) {
    values[threadIdx.x] *= 2;
}

int main(int count, char**) {
    float* values;
    cudaStream_t streams[2];
    cudaMalloc(&values, 64 * sizeof(float));
    for (cudaStream_t& stream : streams) {
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    }
    cudaMemsetAsync(values, 0, 64 * sizeof(float), streams[0]);
    if (count > 1) {
        cudaStreamSynchronize(streams[0]);
    }
    scale<<<1, 64, 0, streams[1]>>>(values);
    scale<<<1, 32, 0, streams[1]>>>(values);
    return cudaDeviceSynchronize();
}
