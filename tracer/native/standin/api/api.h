// The files in this folder are compiled twice: for CUDA, and with HAZARD_HIP for HIP.
//
// CALL(Malloc, (parameters), { body }) defines cudaMalloc or hipMalloc. The body sees `runtime`,
// and fails through `require`. Trailing parameters that it has no use for may be left out.
// No exported function calls another: the recorder would see that.
#pragma once

#include "common/arguments.h"
#include "standin/core/runtime.h"

#define DEFINE_AS(symbol, per_thread, parameters, ...)                                             \
    HAZARD_EXPORT Status symbol parameters {                                                       \
        return enter(PerThread::per_thread, [&]([[maybe_unused]] Runtime& runtime) {               \
            __VA_ARGS__;                                                                           \
            return Status::Success;                                                                \
        });                                                                                        \
    }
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

namespace hazard::standin {

#ifdef HAZARD_HIP
constexpr bool kIsHip = true;
#else
constexpr bool kIsHip = false;
#endif

// The major version of the runtime that the program is linked against.
int linked_version();

} // namespace hazard::standin
