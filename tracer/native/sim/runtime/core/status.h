// How a call fails. CUDA and HIP give these errors the same numbers.
#pragma once

#include "sim/ggml/notes.h"

namespace hazard::standin {

#define HAZARD_STATUSES(X)                                                                         \
    X(InvalidValue, 1, "invalid argument")                                                         \
    X(OutOfMemory, 2, "out of memory")                                                             \
    X(NotInitialized, 3, "the driver is not initialized")                                          \
    X(InvalidConfiguration, 9, "invalid configuration argument")                                   \
    X(InvalidPitchValue, 12, "invalid pitch argument")                                             \
    X(InvalidSymbol, 13, "invalid device symbol")                                                  \
    X(InvalidMemcpyDirection, 21, "invalid copy direction")                                        \
    X(InvalidDeviceFunction, 98, "invalid device function")                                        \
    X(InvalidDevice, 101, "invalid device ordinal")                                                \
    X(InvalidContext, 201, "invalid device context")                                               \
    X(FileNotFound, 301, "file not found")                                                         \
    X(InvalidResourceHandle, 400, "invalid resource handle")                                       \
    X(IllegalState, 401, "the operation cannot be performed in the present state")                 \
    X(NotFound, 500, "named symbol not found")                                                     \
    X(NotReady, 600, "device not ready")                                                           \
    X(PeerAccessAlreadyEnabled, 704, "peer access is already enabled")                             \
    X(PeerAccessNotEnabled, 705, "peer access has not been enabled")                               \
    X(ContextIsDestroyed, 709, "the context is destroyed")                                         \
    X(HostMemoryAlreadyRegistered, 712, "part of the range is already registered")                 \
    X(HostMemoryNotRegistered, 713, "the pointer is not a registered range")                       \
    X(NotPermitted, 800, "operation not permitted")                                                \
    X(NotSupported, 801, "operation not supported")                                                \
    X(StreamCaptureUnsupported, 900, "not permitted while the stream is capturing")                \
    X(StreamCaptureInvalidated, 901, "an earlier error invalidated the capture")                   \
    X(StreamCaptureMerge, 902, "this would merge two captures")                                    \
    X(StreamCaptureUnmatched, 903, "the capture did not begin in this stream")                     \
    X(StreamCaptureUnjoined, 904, "the capture has unjoined work")                                 \
    X(StreamCaptureIsolation, 905, "this would depend on work outside the capture")                \
    X(StreamCaptureImplicit, 906, "the legacy stream would depend on a capturing stream")          \
    X(CapturedEvent, 907, "the event was last recorded in a capturing stream")                     \
    X(GraphExecUpdateFailure, 910, "the graph's topology has changed")

enum class Status : int {
    Success = 0,
#define ENUMERATOR(name, number, text) name = number,
    HAZARD_STATUSES(ENUMERATOR)
#undef ENUMERATOR
};

// Never leaves the library: every exported function turns it into its result.
struct Failure {
    Status status;
};

inline void require(bool condition, Status otherwise = Status::InvalidValue) {
    if (!condition) {
        throw Failure{otherwise};
    }
}

// For a request that a real runtime would grant.
[[noreturn]] inline void refuse(const std::string& request) {
    simulator::note_refusal(request);
    throw Failure{Status::NotSupported};
}

// For a result that the caller may leave out.
template <class Result, class Value> void put_if_wanted(Result* result, const Value& value) {
    if (result != nullptr) {
        *result = value;
    }
}

} // namespace hazard::standin
