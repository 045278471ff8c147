// cudaMemset looks blocking, but returns before it has run, and a non-blocking stream does not
// wait for it. The upload can be wiped.
//
//     nvcc -cudart shared blocking_is_not_done.cu -o blocking_is_not_done
//     hazard-trace run --check --simulate cuda -- ./blocking_is_not_done [fixed]
int main(int count, char**) {
    const bool fixed = count > 1;
    constexpr size_t kBytes = 1024;
    char* values;
    char* table;
    cudaStream_t stream;
    cudaMallocHost(&values, kBytes);
    cudaMalloc(&table, kBytes);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);

    if (fixed) {
        cudaMemsetAsync(table, 0, kBytes, stream);
    } else {
        cudaMemset(table, 0, kBytes);
    }
    cudaMemcpyAsync(table, values, kBytes / 2, cudaMemcpyHostToDevice, stream);
    return cudaDeviceSynchronize();
}
