// The files in this folder are compiled twice: for CUDA, and with HAZARD_HIP for HIP.
//
// CALL(Malloc, (parameters), { body }) defines cudaMalloc or hipMalloc. The body sees `runtime`,
// and fails through `require`. Trailing parameters that it has no use for may be left out.
// No exported function calls another: the recorder would see that.
#pragma once

#include "common/arguments.h"
#include "sim/runtime/core/runtime.h"

#define DEFINE_IN(layer, symbol, per_thread, parameters, ...)                                      \
    HAZARD_EXPORT Status symbol parameters {                                                       \
        return enter(Layer::layer, PerThread::per_thread, [&]([[maybe_unused]] Runtime& runtime) { \
            __VA_ARGS__;                                                                           \
            return Status::Success;                                                                \
        });                                                                                        \
    }
#define DEFINE_AS(...) DEFINE_IN(Runtime, __VA_ARGS__)
#define DEFINE(symbol, ...) DEFINE_AS(symbol, Explicit, __VA_ARGS__)

// STREAM_CALL and DEFAULT_STREAM_CALL also define the variant for a per-thread default stream.
#ifdef HAZARD_HIP
#define PREFIX "hip"
#define NAME(name) hip##name
#define INTERNAL_NAME(name) __hip##name
#define STREAM_CALL(name, ...)                                                                     \
    CALL(name, __VA_ARGS__) DEFINE_AS(hip##name##_spt, NullAndLegacy, __VA_ARGS__)
#define DEFAULT_STREAM_CALL STREAM_CALL
#else
#define PREFIX "cuda"
#define NAME(name) cuda##name
#define INTERNAL_NAME(name) __cuda##name
#define STREAM_CALL(name, ...)                                                                     \
    CALL(name, __VA_ARGS__) DEFINE_AS(cuda##name##_ptsz, Null, __VA_ARGS__)
#define DEFAULT_STREAM_CALL(name, ...)                                                             \
    CALL(name, __VA_ARGS__) DEFINE_AS(cuda##name##_ptds, Null, __VA_ARGS__)
#endif
#define CALL(name, ...) DEFINE(NAME(name), __VA_ARGS__)
#define QUERY_CALL(name, ...) DEFINE_IN(RuntimeQuery, NAME(name), Explicit, __VA_ARGS__)

// CU_CALL(Name, ...) defines the driver's cuName, and nothing for HIP. DRIVER_CALL(Name, _v2, ...)
// defines cuName_v2 or hipName; the revision may be empty. REVISED_DRIVER_CALL is for a function
// whose first two revisions take the same parameters.
#ifdef HAZARD_HIP
#define CU_CALL(...)
#define CU_STREAM_CALL(...)
#define EARLY_CU_CALL(...)
#define DRIVER_CALL(name, revision, ...) CALL(name, __VA_ARGS__)
#define DRIVER_STREAM_CALL DRIVER_CALL
#define DRIVER_DEFAULT_STREAM_CALL DRIVER_CALL
#else
#define CU_CALL(name, ...) DEFINE_IN(Driver, cu##name, Explicit, __VA_ARGS__)
#define CU_STREAM_CALL(name, ...)                                                                  \
    CU_CALL(name, __VA_ARGS__) DEFINE_IN(Driver, cu##name##_ptsz, Null, __VA_ARGS__)
#define EARLY_CU_CALL(name, ...) DEFINE_IN(EarlyDriver, cu##name, Explicit, __VA_ARGS__)
#define DRIVER_CALL(name, revision, ...) CU_CALL(name##revision, __VA_ARGS__)
#define DRIVER_STREAM_CALL(name, revision, ...) CU_STREAM_CALL(name##revision, __VA_ARGS__)
#define DRIVER_DEFAULT_STREAM_CALL(name, revision, ...)                                            \
    CU_CALL(name##revision, __VA_ARGS__)                                                           \
    DEFINE_IN(Driver, cu##name##revision##_ptds, Null, __VA_ARGS__)
#endif
#define REVISED_DRIVER_CALL(name, ...)                                                             \
    DRIVER_CALL(name, _v2, __VA_ARGS__) CU_CALL(name, __VA_ARGS__)

// For a function that has one name and the same parameters in the runtime API and in the driver.
#define COMMON_CALL(name, ...) CALL(name, __VA_ARGS__) CU_CALL(name, __VA_ARGS__)
#define COMMON_STREAM_CALL(name, ...)                                                              \
    STREAM_CALL(name, __VA_ARGS__) CU_STREAM_CALL(name, __VA_ARGS__)

namespace hazard::standin {

#ifdef HAZARD_HIP
constexpr bool kIsHip = true;
#else
constexpr bool kIsHip = false;
#endif

// The major version of the runtime that the program is linked against.
int linked_version();

} // namespace hazard::standin
