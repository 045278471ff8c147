// batch_forms NAME [fixed]: each other way to submit a batch, and a memset that races with its last
// byte unless fixed.
#include <cuda.h>

#include "pairs.h"

constexpr size_t kWidth = 16, kRow = 32, kRows = 2, kSlices = 2;

// The target's rows have gaps, so its last byte is the 112th.
cudaMemcpy3DBatchOp volume(const Rig& rig) {
    cudaMemcpy3DBatchOp copy{};
    copy.src.type = copy.dst.type = cudaMemcpyOperandTypePointer;
    copy.src.op.ptr.ptr = rig.pinned;
    copy.dst.op.ptr = {rig.device, kRow, kRows, {}};
    copy.extent = {kWidth, kRows, kSlices};
    copy.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    return copy;
}

constexpr size_t kEnd = (kRows * kSlices - 1) * kRow + kWidth;

#if CUDART_VERSION >= 13000
#define FAILURE_INDEX
#else
size_t failed;
#define FAILURE_INDEX &failed,
#endif

template <class Function> void through_driver(const Rig& rig, Function* submit) {
    auto to = reinterpret_cast<CUdeviceptr>(rig.device),
         from = reinterpret_cast<CUdeviceptr>(rig.pinned);
    size_t size = kEnd, first = 0;
    CUmemcpyAttributes how{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, {}, {}, 0};
    MUST(cudaError_t(submit(&to, &from, &size, 1, &how, &first, 1, FAILURE_INDEX rig.one)));
}

PROGRAM(volume) {
    cudaMemcpy3DBatchOp copy = volume(rig);
    MUST(cudaMemcpy3DBatchAsync(1, &copy, FAILURE_INDEX 0, rig.one));
}

PROGRAM(driver) {
    through_driver(rig, cuMemcpyBatchAsync);
}

PROGRAM(looked_up) {
    void* function = nullptr;
    MUST(cudaError_t(cuGetProcAddress("cuMemcpyBatchAsync", &function, CUDA_VERSION, 0, nullptr)));
    through_driver(rig, reinterpret_cast<decltype(&cuMemcpyBatchAsync)>(function));
}

int main(int count, char** arguments) {
    Rig rig;
    programs().at(arguments[1])(rig);
    MUST(cudaMemsetAsync(rig.device + kEnd - (count > 2 ? 0 : 1), 0, 1, rig.two));
    MUST(cudaDeviceSynchronize());
}
