// How a function becomes the exported symbols of CUDA and of HIP.
//
// CALL(Malloc, function) exports it as cudaMalloc, or in the build with HAZARD_HIP as hipMalloc.
// - The function, or lambda, returns nothing or a Status, and fails through `require`.
// - It takes a pointer or a handle as a reference, to have it checked and looked up by `resolve`.
// - It may leave out trailing parameters that it has no use for.
// - Later rows can name it, in either build, as like::cudaMalloc.
// No exported function calls another: the recorder would see that.
#pragma once

#include <algorithm>
#include <string_view>
#include <tuple>

#include "common/arguments.h"
#include "sim/runtime/core/runtime.h"

namespace hazard::standin {

using std::size_t;

// The major version of a library, given as "libname.so.", or of the runtime, that the program is
// linked against.
int linked_version_of(std::string_view library, int otherwise);
int linked_version();

inline void do_nothing() {}

// What an exported function does before its body, and how it reports a failure.
enum class Layer {
    Runtime,      // Starts the driver, and gives the thread a context if it has none.
    RuntimeQuery, // Only starts the driver.
    Blas,         // As Runtime, but it has statuses of its own and leaves the last error alone.
    Driver,       // Fails unless the driver has been started.
    EarlyDriver,  // Nothing.
};

void prepare(Layer layer);
Status report(Layer layer, Status failure);

// As a parameter, the index of a device that must exist.
enum Device : int {};

inline int checked_device(int index) {
    require(0 <= index && index < state().devices, Status::InvalidDevice);
    return index;
}

// What the program passes for a parameter of this type, and how that is read.
template <class Parameter> struct Passed {
    using Type = Parameter;

    static Parameter read(Type value) {
        if constexpr (std::is_same_v<Parameter, Device>) {
            checked_device(value);
        }
        return value;
    }
};

template <class Value> struct Passed<Value&> {
    using Type = std::remove_const_t<Value>*;

    static Value& read(Type pointer) { return resolve(pointer); }
};

// An exported function has 16 parameters. Those that its body does not take have this type.
struct Ignored {};

template <class Function> struct Signature;
template <class Result, class... Parameters> struct Signature<Result (*const)(Parameters...)> {
    template <size_t Index>
    using At = std::tuple_element_t<std::min(Index, sizeof...(Parameters)),
                                    std::tuple<typename Passed<Parameters>::Type..., Ignored>>;

    template <class... Rest>
    [[gnu::noinline]] static Status call(Layer layer, PerThread per_thread,
                                         Result (*body)(Parameters...),
                                         typename Passed<Parameters>::Type... arguments, Rest...) {
        const std::lock_guard lock(state().mutex);
        this_thread.per_thread = per_thread;
        try {
            prepare(layer);
            if constexpr (std::is_void_v<Result>) {
                body(Passed<Parameters>::read(arguments)...);
                return Status::Success;
            } else {
                return body(Passed<Parameters>::read(arguments)...);
            }
        } catch (const Failure& failure) {
            return report(layer, failure.status);
        }
    }
};

constexpr PerThread per_thread_of(std::string_view symbol) {
    if (symbol.find("_spt") != symbol.npos) {
        return PerThread::NullAndLegacy;
    }
    return symbol.find("_pt") != symbol.npos ? PerThread::Null : PerThread::Explicit;
}

} // namespace hazard::standin

#define NAME_BODY(layer, symbol, ...)                                                              \
    namespace like {                                                                               \
    [[maybe_unused]] constexpr auto symbol = +(__VA_ARGS__);                                       \
    }

// Each symbol is a function of its own, because a look-up's answer is named by its address.
#define EXPORT(layer, symbol, ...)                                                                 \
    NAME_BODY(layer, symbol, __VA_ARGS__)                                                          \
    using Of##symbol = Signature<decltype(like::symbol)>;                                          \
    HAZARD_EXPORT Status symbol(PARAMETERS(Of##symbol::At)) {                                      \
        constexpr PerThread per_thread = per_thread_of(#symbol);                                   \
        return Of##symbol::call(Layer::layer, per_thread, like::symbol, a, b, c, d, e, f, g, h, i, \
                                j, k, l, m, n, o, p);                                              \
    }
#define PARAMETERS(At)                                                                             \
    At<0> a, At<1> b, At<2> c, At<3> d, At<4> e, At<5> f, At<6> g, At<7> h, At<8> i, At<9> j,      \
        At<10> k, At<11> l, At<12> m, At<13> n, At<14> o, At<15> p

#ifdef HAZARD_HIP
#define PREFIX "hip"
#define NAME(name) hip##name
#define INTERNAL_NAME(name) __hip##name
#define CUDA_EXPORT NAME_BODY
#define HIP_EXPORT EXPORT
#else
#define PREFIX "cuda"
#define NAME(name) cuda##name
#define INTERNAL_NAME(name) __cuda##name
#define CUDA_EXPORT EXPORT
#define HIP_EXPORT NAME_BODY
#endif

// The runtime API: cudaName and hipName. The last two add the variants for a per-thread default
// stream, of a function that takes a stream and of one that does not.
#define CUDA_CALL(name, ...) CUDA_EXPORT(Runtime, cuda##name, __VA_ARGS__)
#define HIP_CALL(name, ...) HIP_EXPORT(Runtime, hip##name, __VA_ARGS__)
#define CALL(name, ...) CUDA_CALL(name, __VA_ARGS__) HIP_CALL(name, like::cuda##name)
#define QUERY_CALL(name, ...)                                                                      \
    CUDA_EXPORT(RuntimeQuery, cuda##name, __VA_ARGS__)                                             \
    HIP_EXPORT(RuntimeQuery, hip##name, like::cuda##name)
#define VARIANT(name, suffix)                                                                      \
    CUDA_CALL(name##suffix, like::cuda##name) HIP_CALL(name##_spt, like::hip##name)
#define STREAM_CALL(name, ...) CALL(name, __VA_ARGS__) VARIANT(name, _ptsz)
#define DEFAULT_STREAM_CALL(name, ...) CALL(name, __VA_ARGS__) VARIANT(name, _ptds)

// CUDA's driver: cuName, and the same variants.
#define CU_CALL(name, ...) CUDA_EXPORT(Driver, cu##name, __VA_ARGS__)
#define EARLY_CU_CALL(name, ...) CUDA_EXPORT(EarlyDriver, cu##name, __VA_ARGS__)
#define CU_STREAM_CALL(name, ...) CU_CALL(name, __VA_ARGS__) CU_CALL(name##_ptsz, like::cu##name)
#define CU_DEFAULT_STREAM_CALL(name, ...)                                                          \
    CU_CALL(name, __VA_ARGS__) CU_CALL(name##_ptds, like::cu##name)

// A function of the driver that HIP has too: hipName, and cuName or cuName_v2 or both.
#define DRIVER_CALL(name, ...) CU_CALL(name, __VA_ARGS__) HIP_CALL(name, like::cu##name)
#define DRIVER_V2_CALL(name, ...)                                                                  \
    CU_CALL(name##_v2, __VA_ARGS__) HIP_CALL(name, like::cu##name##_v2)
#define REVISED_DRIVER_CALL(name, ...)                                                             \
    DRIVER_V2_CALL(name, __VA_ARGS__) CU_CALL(name, like::hip##name)

// A function that has one name and the same parameters in the runtime API and in the driver.
#define COMMON_CALL(name, ...) CALL(name, __VA_ARGS__) CU_CALL(name, like::cuda##name)
#define COMMON_STREAM_CALL(name, ...)                                                              \
    STREAM_CALL(name, __VA_ARGS__) CU_STREAM_CALL(name, like::cuda##name)

// hipblasName, and cublasName or cublasName_v2.
#define CUBLAS_CALL(name, ...) CUDA_EXPORT(Blas, cublas##name, __VA_ARGS__)
#define HIPBLAS_CALL(name, ...) HIP_EXPORT(Blas, hipblas##name, __VA_ARGS__)
#define BLAS_CALL(name, ...) CUBLAS_CALL(name, __VA_ARGS__) HIPBLAS_CALL(name, __VA_ARGS__)
#define BLAS_V2_CALL(name, ...) CUBLAS_CALL(name##_v2, __VA_ARGS__) HIPBLAS_CALL(name, __VA_ARGS__)
