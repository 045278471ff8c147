// The device code that loader.cpp loads. A kernel has two parameters of 8 bytes, or none.
__device__ int totals[32];

extern "C" __global__ void put(int* to, long count) {
    if (threadIdx.x < count) {
        to[threadIdx.x] = 1;
    }
}

extern "C" __global__ void put_totals(long value, long count) {
    if (threadIdx.x < count) {
        totals[threadIdx.x] = static_cast<int>(value);
    }
}

extern "C" __global__ void reset_totals() {
    totals[threadIdx.x] = 0;
}
