// cuBLAS and hipBLAS. A routine is a kernel on its handle's stream, and is skipped.
#include "sim/runtime/api/blas.h"

#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

constexpr int kHostPointerMode = 0;

struct Blas {
    Handle stream = nullptr;
    int pointer_mode = kHostPointerMode;
    int math_mode = 0;
    int atomics_mode = 0;
    int sm_count_target = 0;
};

Handles<Blas>& handles() {
    static auto* const all = new Handles<Blas>(Status::InvalidResourceHandle);
    return *all;
}

constexpr bool is_reduction(std::string_view family) {
    return family == "Dot" || family == "Norm";
}

// A reduction that returns its result to host memory waits for its stream.
[[gnu::noinline]] BlasStatus run_routine(Handle handle, bool has_result) {
    return enter_blas([&](Runtime& runtime) {
        const Blas& blas = handles()[handle];
        Stream& stream = runtime.stream(blas.stream);
        runtime.streams.submit(stream, {WorkKind::Kernel});
        if (has_result && blas.pointer_mode == kHostPointerMode) {
            runtime.streams.synchronize(stream);
        }
    });
}

struct ColumnMajor {
    const void* start;
    std::int64_t leading_dimension;
};

Copy matrix_copy(std::int64_t rows, std::int64_t columns, std::int64_t element_size,
                 ColumnMajor from, ColumnMajor to, Direction direction) {
    require(rows >= 0 && columns >= 0 && element_size > 0);
    require(from.leading_dimension > 0 && to.leading_dimension > 0);
    const auto bytes = [&](std::int64_t count) {
        return static_cast<std::size_t>(count * element_size);
    };
    return {{to.start, bytes(to.leading_dimension)},
            {from.start, bytes(from.leading_dimension)},
            {bytes(rows), static_cast<std::size_t>(columns)},
            direction};
}

} // namespace

BLAS_CALL_V2(Create, (Handle * blas), { at(blas) = handles().add({}); })
BLAS_CALL_V2(Destroy, (Handle blas), {
    handles().remove(blas);
    wait_as_destroy_does(runtime);
})
BLAS_CALL_V2(SetWorkspace, (Handle blas), { handles().share(blas); })

#define BLAS_SETTING(DEFINE_ONE, name, Value, member)                                              \
    DEFINE_ONE(Set##name, (Handle blas, Value value), { handles()[blas].member = value; })         \
    DEFINE_ONE(Get##name, (Handle blas, Value * value), { at(value) = handles()[blas].member; })

BLAS_SETTING(BLAS_CALL_V2, Stream, Handle, stream)
BLAS_SETTING(BLAS_CALL_V2, PointerMode, int, pointer_mode)
BLAS_SETTING(BLAS_CALL, MathMode, int, math_mode)
BLAS_SETTING(BLAS_CALL, AtomicsMode, int, atomics_mode)

#define DEFINE_ROUTINE(symbol, integers, family, ...)                                              \
    HAZARD_EXPORT BlasStatus symbol(Handle blas) {                                                 \
        constexpr bool has_result = is_reduction(#family);                                         \
        return run_routine(blas, has_result);                                                      \
    }
#ifdef HAZARD_HIP
#define CUBLAS_ROUTINE(...)
#define HIPBLAS_ROUTINE DEFINE_ROUTINE
#else
#define CUBLAS_ROUTINE DEFINE_ROUTINE
#define HIPBLAS_ROUTINE(...)
#endif
#include "recorder/cuda_hip/blas/routines.def"

// A vector is a matrix of one row.
#define BLAS_COPY(name, suffix, Integer, direction, rows, ...)                                     \
    BLAS_CALL(name##suffix,                                                                        \
              (__VA_ARGS__, Integer size, const void* from, Integer from_step, void* to,           \
               Integer to_step),                                                                   \
              {                                                                                    \
                  copy(runtime, matrix_copy(rows, columns, size, {from, from_step}, {to, to_step}, \
                                            Direction::direction));                                \
              })                                                                                   \
    BLAS_CALL(name##Async##suffix,                                                                 \
              (__VA_ARGS__, Integer size, const void* from, Integer from_step, void* to,           \
               Integer to_step, Handle stream),                                                    \
              {                                                                                    \
                  copy_async(runtime,                                                              \
                             matrix_copy(rows, columns, size, {from, from_step}, {to, to_step},    \
                                         Direction::direction),                                    \
                             stream);                                                              \
              })
#define BLAS_COPIES(suffix, Integer)                                                               \
    BLAS_COPY(SetVector, suffix, Integer, HostToDevice, 1, Integer columns)                        \
    BLAS_COPY(GetVector, suffix, Integer, DeviceToHost, 1, Integer columns)                        \
    BLAS_COPY(SetMatrix, suffix, Integer, HostToDevice, rows, Integer rows, Integer columns)       \
    BLAS_COPY(GetMatrix, suffix, Integer, DeviceToHost, rows, Integer rows, Integer columns)

BLAS_COPIES(, int)

#ifdef HAZARD_HIP
HAZARD_EXPORT const char* hipblasStatusToString(BlasStatus status) {
    return describe(status);
}

HAZARD_EXPORT void rocblas_initialize() {}
#else
BLAS_COPIES(_64, std::int64_t)
BLAS_SETTING(BLAS_CALL, SmCountTarget, int, sm_count_target)
BLAS_CALL(LoggerConfigure, (), {})
BLAS_CALL_V2(GetVersion, (Handle, int* version), { at(version) = blas_version(); })

HAZARD_EXPORT const char* cublasGetStatusString(BlasStatus status) {
    return describe(status);
}

HAZARD_EXPORT const char* cublasGetStatusName(BlasStatus status) {
    return status == BlasStatus::Success ? "CUBLAS_STATUS_SUCCESS"
                                         : "CUBLAS_STATUS_NOT_INITIALIZED";
}
#endif

} // namespace hazard::standin
