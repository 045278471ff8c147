// What the stand-ins for cuBLAS, hipBLAS and their Lt libraries share.
#pragma once

#include "sim/runtime/api/api.h"

// The body sees `runtime`. BLAS has statuses of its own, and leaves the last error alone.
#define DEFINE_BLAS(symbol, parameters, ...)                                                       \
    HAZARD_EXPORT BlasStatus symbol parameters {                                                   \
        return enter_blas([&]([[maybe_unused]] Runtime& runtime) { __VA_ARGS__; });                \
    }

// BLAS_CALL_V2 is for the names that cuBLAS puts _v2 on.
#ifdef HAZARD_HIP
#define BLAS_CALL(name, ...) DEFINE_BLAS(hipblas##name, __VA_ARGS__)
#define BLAS_CALL_V2 BLAS_CALL
#else
#define BLAS_CALL(name, ...) DEFINE_BLAS(cublas##name, __VA_ARGS__)
#define BLAS_CALL_V2(name, ...) DEFINE_BLAS(cublas##name##_v2, __VA_ARGS__)
#endif

namespace hazard::standin {

enum class BlasStatus : int { Success, NotInitialized };

template <class Body> BlasStatus enter_blas(Body body) {
    const Status last_error = this_thread.last_error;
    const Status status = enter(Layer::Runtime, PerThread::Explicit, [&](Runtime& runtime) {
        body(runtime);
        return Status::Success;
    });
    this_thread.last_error = last_error;
    return status == Status::Success ? BlasStatus::Success : BlasStatus::NotInitialized;
}

inline const char* describe(BlasStatus status) {
    return status == BlasStatus::Success ? "success" : "invalid handle, stream or value";
}

// cuBLAS waits for the device when a handle goes. hipBLAS need not.
inline void wait_as_destroy_does(Runtime& runtime) {
    if (!kIsHip) {
        runtime.synchronize(this_thread.device);
    }
}

// Of cuBLAS, as its GetVersion functions number it.
inline int blas_version() {
    return linked_version() * 10'000;
}

} // namespace hazard::standin
