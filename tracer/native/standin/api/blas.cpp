// The BLAS calls that ggml makes. A product is a kernel on its handle's stream, and is skipped.
#include "standin/api/api.h"

// The body sees `runtime`. BLAS has statuses of its own, and leaves the last error alone.
#define DEFINE_BLAS(symbol, parameters, ...)                                                       \
    HAZARD_EXPORT BlasStatus symbol parameters {                                                   \
        return enter_blas([&]([[maybe_unused]] Runtime& runtime) { __VA_ARGS__; });                \
    }

// cuBLAS puts _v2 on its older names.
#ifdef HAZARD_HIP
#define BLAS_CALL(name, ...)                                                                       \
    DEFINE_BLAS(hipblas##name, __VA_ARGS__) DEFINE_BLAS(hipblas##name##_v2, __VA_ARGS__)
#else
#define BLAS_CALL(name, ...)                                                                       \
    DEFINE_BLAS(cublas##name, __VA_ARGS__) DEFINE_BLAS(cublas##name##_v2, __VA_ARGS__)
#endif

namespace hazard::standin {
namespace {

enum class BlasStatus : int { Success, NotInitialized };

struct Blas {
    Handle stream = nullptr;
};

Handles<Blas>& handles() {
    static auto* const all = new Handles<Blas>(Status::InvalidResourceHandle);
    return *all;
}

template <class Body> BlasStatus enter_blas(Body body) {
    const Status last_error = this_thread.last_error;
    const Status status = enter(Layer::Runtime, PerThread::Explicit, [&](Runtime& runtime) {
        body(runtime);
        return Status::Success;
    });
    this_thread.last_error = last_error;
    return status == Status::Success ? BlasStatus::Success : BlasStatus::NotInitialized;
}

const char* describe(BlasStatus status) {
    return status == BlasStatus::Success ? "success" : "invalid handle or stream";
}

} // namespace

BLAS_CALL(Create, (Handle * blas), { at(blas) = handles().add({}); })
BLAS_CALL(Destroy, (Handle blas), { handles().remove(blas); })
BLAS_CALL(SetStream, (Handle blas, Handle stream), { handles()[blas].stream = stream; })
BLAS_CALL(GetStream, (Handle blas, Handle* stream), { at(stream) = handles()[blas].stream; })
BLAS_CALL(SetMathMode, (Handle blas), { handles().share(blas); })
BLAS_CALL(SetWorkspace, (Handle blas), { handles().share(blas); })
BLAS_CALL(LoggerConfigure, (), {})

#define PRODUCT(name)                                                                              \
    BLAS_CALL(name, (Handle blas), {                                                               \
        runtime.streams.submit(runtime.stream(handles()[blas].stream), {WorkKind::Kernel});        \
    })

PRODUCT(Sgemm)
PRODUCT(SgemmBatched)
PRODUCT(SgemmStridedBatched)
PRODUCT(GemmEx)
PRODUCT(GemmBatchedEx)
PRODUCT(GemmStridedBatchedEx)
PRODUCT(StrsmBatched)

#ifdef HAZARD_HIP
HAZARD_EXPORT const char* hipblasStatusToString(BlasStatus status) {
    return describe(status);
}

HAZARD_EXPORT void rocblas_initialize() {}
#else
HAZARD_EXPORT const char* cublasGetStatusString(BlasStatus status) {
    return describe(status);
}

// cuBLASLt's descriptors say how to compute, so they hold nothing here.
#define DESCRIPTOR(name)                                                                           \
    DEFINE_BLAS(cublasLt##name##Create, (Handle * handle), { at(handle) = handles().add({}); })    \
    DEFINE_BLAS(cublasLt##name##Destroy, (Handle handle), { handles().remove(handle); })           \
    DEFINE_BLAS(cublasLt##name##SetAttribute, (Handle handle), { handles().share(handle); })

DEFINE_BLAS(cublasLtCreate, (Handle * blas), { at(blas) = handles().add({}); })
DEFINE_BLAS(cublasLtDestroy, (Handle blas), { handles().remove(blas); })
DESCRIPTOR(MatmulDesc)
DESCRIPTOR(MatmulPreference)
DESCRIPTOR(MatrixLayout)

using Heuristic = std::array<std::byte, 96>;

DEFINE_BLAS(cublasLtMatmulAlgoGetHeuristic,
            (Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Heuristic* best,
             int* count),
            {
                at(best) = {};
                at(count) = 1;
            })

DEFINE_BLAS(cublasLtMatmul,
            (Handle blas, Handle, void*, void*, Handle, void*, Handle, void*, void*, Handle, void*,
             Handle, void*, void*, std::size_t, Handle stream),
            {
                handles().share(blas);
                runtime.streams.submit(runtime.stream(stream), {WorkKind::Kernel});
            })
#endif

} // namespace hazard::standin
