// driver_transfers [fixed]: each transfer of the driver API once, on the second device, with a
// memset on another stream that races with all that is left pending, unless fixed.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define MUST(call)                                                                                 \
    if ((call) != CUDA_SUCCESS) {                                                                  \
        std::fprintf(stderr, "%s failed\n", #call);                                                \
        std::exit(9);                                                                              \
    }

namespace {

constexpr size_t kSize = 4096;

CUcontext context;
CUstream stream;
CUdeviceptr source, target;
char* pinned;

void copy_in_one_piece() {
    MUST(cuMemcpyHtoDAsync(target + 1, pinned, 10, stream));
    MUST(cuMemcpyDtoHAsync(pinned + 2, source, 20, stream));
    MUST(cuMemcpyDtoDAsync(target + 3, source, 30, stream));
    MUST(cuMemcpyAsync(target + 4, source, 40, stream));
    MUST(cuMemcpyPeerAsync(target + 5, context, source, context, 50, stream));
}

void copy_rows_and_slices() {
    CUDA_MEMCPY2D rows{};
    rows.srcMemoryType = CU_MEMORYTYPE_HOST;
    rows.srcHost = pinned;
    rows.srcPitch = rows.WidthInBytes = 8;
    rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    rows.dstDevice = target;
    rows.dstPitch = 100;
    rows.dstXInBytes = 6;
    rows.dstY = 1;
    rows.Height = 2;
    MUST(cuMemcpy2DAsync(&rows, stream));

    CUDA_MEMCPY3D slices{};
    slices.srcMemoryType = slices.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    slices.srcDevice = source;
    slices.srcPitch = slices.WidthInBytes = 8;
    slices.srcHeight = slices.Height = 1;
    slices.dstDevice = target;
    slices.dstPitch = 100;
    slices.dstHeight = 4;
    slices.dstZ = 1;
    slices.Depth = 2;
    MUST(cuMemcpy3DAsync(&slices, stream));
}

void fill() {
    MUST(cuMemsetD8Async(target, 0, 3, stream));
    MUST(cuMemsetD16Async(target, 0, 3, stream));
    MUST(cuMemsetD32Async(target, 0, 3, stream));
    MUST(cuMemsetD2D8Async(target, 64, 0, 3, 2, stream));
    MUST(cuMemsetD2D16Async(target, 64, 0, 3, 2, stream));
    MUST(cuMemsetD2D32Async(target, 64, 0, 3, 2, stream));
}

} // namespace

int main(int count, char**) {
    CUstream other = nullptr;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 1));
    MUST(cuCtxPushCurrent(context));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    MUST(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    MUST(cuMemAlloc(&source, kSize));
    MUST(cuMemAlloc(&target, kSize));
    MUST(cuMemAllocHost(reinterpret_cast<void**>(&pinned), kSize));
    copy_in_one_piece();
    copy_rows_and_slices();
    fill();
    if (count > 1) {
        MUST(cuCtxSynchronize());
    }
    MUST(cuMemsetD8Async(target, 0, kSize, other));
    MUST(cuCtxSynchronize());
}
