// cuBLAS, hipBLAS and rocBLAS. A routine is a kernel on its handle's stream, and is skipped.
#include <string>

#include "sim/runtime/api/blas_handle.h"
#include "sim/runtime/api/exports.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

struct BlasLt {
    static constexpr Status kWhenUnknown = Status::InvalidResourceHandle;
};

// cuBLAS waits for the device when a handle goes. hipBLAS need not.
template <class Library> void destroy_library(Library* handle) {
    destroy(handle);
    if (!kIsHip) {
        synchronize_device(this_thread.device);
    }
}

constexpr bool is_reduction(std::string_view family) {
    return family == "Dot" || family == "Norm";
}

// A reduction that returns its result to host memory waits for its stream.
template <bool has_result> void run_routine(Blas& blas) {
    Stream& stream = resolve(blas.stream);
    submit(stream, {WorkKind::Kernel});
    if (has_result && blas.pointer_mode == kHostPointerMode) {
        synchronize_stream(stream);
    }
}

// Both matrices are stored column by column, `step` elements apart.
template <class Integer, CopyKind kind>
Copy matrix_copy(Integer rows, Integer columns, Integer size, const void* from, Integer from_step,
                 void* to, Integer to_step) {
    require(rows >= 0 && columns >= 0 && size > 0 && from_step > 0 && to_step > 0);
    const auto bytes = [&](std::int64_t count) { return static_cast<size_t>(count * size); };
    const Extent extent{bytes(rows), static_cast<size_t>(columns), 1};
    return {{to, bytes(to_step)}, {from, bytes(from_step)}, extent, kind};
}

template <class Integer, CopyKind kind>
Copy vector_copy(Integer count, Integer size, const void* from, Integer from_step, void* to,
                 Integer to_step) {
    return matrix_copy<Integer, kind>(1, count, size, from, from_step, to, to_step);
}

const char* describe_blas_status(int status) {
    return status == 0 ? "success" : "invalid handle, stream or value";
}

} // namespace

BLAS_V2_CALL(Create, create<Blas>)
BLAS_V2_CALL(Destroy, destroy_library<Blas>)
BLAS_CALL(LtCreate, create<BlasLt>)
BLAS_CALL(LtDestroy, destroy_library<BlasLt>)
BLAS_V2_CALL(SetWorkspace, [](Blas&) {})
CUBLAS_CALL(LoggerConfigure, do_nothing)

#define BLAS_SETTING(KIND_OF_CALL, name, member)                                                   \
    KIND_OF_CALL(Set##name, [](Blas& blas, decltype(Blas::member) value) { blas.member = value; }) \
    KIND_OF_CALL(Get##name, [](Blas& blas, decltype(Blas::member)& value) { value = blas.member; })

BLAS_SETTING(BLAS_V2_CALL, Stream, stream)
BLAS_SETTING(BLAS_V2_CALL, PointerMode, pointer_mode)
BLAS_SETTING(BLAS_CALL, MathMode, math_mode)
BLAS_SETTING(BLAS_CALL, AtomicsMode, atomics_mode)
BLAS_SETTING(CUBLAS_CALL, SmCountTarget, sm_count_target)

#define CUBLAS_ROUTINE(symbol, integers, family, ...)                                              \
    CUDA_EXPORT(Blas, symbol, run_routine<is_reduction(#family)>)
#define HIPBLAS_ROUTINE(symbol, integers, family, ...)                                             \
    HIP_EXPORT(Blas, symbol, run_routine<is_reduction(#family)>)
#include "recorder/cuda_hip/blas/routines.def"

#define BLAS_COPY(name, describe, kind)                                                            \
    BLAS_CALL(name, Forms<describe<int, CopyKind::kind>>::blocking)                                \
    BLAS_CALL(name##Async, Forms<describe<int, CopyKind::kind>>::async)                            \
    CUBLAS_CALL(name##_64, Forms<describe<std::int64_t, CopyKind::kind>>::blocking)                \
    CUBLAS_CALL(name##Async_64, Forms<describe<std::int64_t, CopyKind::kind>>::async)

BLAS_COPY(SetVector, vector_copy, HostToDevice)
BLAS_COPY(GetVector, vector_copy, DeviceToHost)
BLAS_COPY(SetMatrix, matrix_copy, HostToDevice)
BLAS_COPY(GetMatrix, matrix_copy, DeviceToHost)

#ifdef HAZARD_HIP
enum class RocblasStatus : int { Success = 0, InvalidPointer = 3, InvalidSize = 4 };

// ggml-hip asks for it as it starts. ROCm 6 came with rocBLAS 4, and ROCm 7 with rocBLAS 5.
std::string rocblas_version() {
    return std::to_string(linked_version() - 2) + ".0.0";
}

HAZARD_EXPORT RocblasStatus rocblas_get_version_string_size(size_t* size) {
    put_if_wanted(size, rocblas_version().size() + 1);
    return size != nullptr ? RocblasStatus::Success : RocblasStatus::InvalidPointer;
}

HAZARD_EXPORT RocblasStatus rocblas_get_version_string(char* text, size_t size) {
    if (text == nullptr || size <= rocblas_version().size()) {
        return text == nullptr ? RocblasStatus::InvalidPointer : RocblasStatus::InvalidSize;
    }
    std::strcpy(text, rocblas_version().c_str());
    return RocblasStatus::Success;
}

HAZARD_EXPORT void rocblas_initialize() {}

HAZARD_EXPORT const char* hipblasStatusToString(int status) {
    return describe_blas_status(status);
}
#else
constexpr int kCublasVersionScale = 10'000;

CUBLAS_CALL(GetVersion_v2,
            [](Blas*, int& version) { version = linked_version() * kCublasVersionScale; })

HAZARD_EXPORT size_t cublasLtGetVersion() {
    return static_cast<size_t>(linked_version() * kCublasVersionScale);
}

HAZARD_EXPORT const char* cublasGetStatusString(int status) {
    return describe_blas_status(status);
}

HAZARD_EXPORT const char* cublasLtGetStatusString(int status) {
    return describe_blas_status(status);
}

HAZARD_EXPORT const char* cublasGetStatusName(int status) {
    return status == 0 ? "CUBLAS_STATUS_SUCCESS" : "CUBLAS_STATUS_NOT_INITIALIZED";
}
#endif

} // namespace hazard::standin
