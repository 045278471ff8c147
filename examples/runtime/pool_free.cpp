// A block goes back to the pool on one stream while another still downloads from it.
//
//     hipcc pool_free.cpp -o pool_free
//     hazard-trace run --check --simulate hip -- ./pool_free [fixed]
#include <hip/hip_runtime_api.h>

#include <cstdlib>

static void check(hipError_t status) {
    if (status != hipSuccess) {
        std::abort();
    }
}

int main(int count, char**) {
    const bool fixed = count > 1;
    constexpr size_t kBytes = 1024;
    void* result;
    void* block;
    hipStream_t compute;
    hipStream_t download;
    check(hipHostMalloc(&result, kBytes, hipHostMallocDefault));
    check(hipStreamCreate(&compute));
    check(hipStreamCreate(&download));
    check(hipMallocAsync(&block, kBytes, compute));
    check(hipMemsetAsync(block, 1, kBytes, compute));
    check(hipStreamSynchronize(compute));

    check(hipMemcpyAsync(result, block, kBytes, hipMemcpyDeviceToHost, download));
    check(hipFreeAsync(block, fixed ? download : compute));
    check(hipDeviceSynchronize());
}
