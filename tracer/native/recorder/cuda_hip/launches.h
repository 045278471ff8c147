// The recording of a launch, whether of a kernel or by a library.
#pragma once

#include "recorder/cuda_hip/work.h"
#include "recorder/ggml/call_scope.h"

namespace hazard::runtime {

// Makes the call, and records a launch with no accesses of its own.
// `handle` is the stream or BLAS handle that `find_stream` starts from.
template <class FindStream> void launch_on(RuntimeCall& call, Word handle, FindStream find_stream) {
    GgmlCallScope* ggml_call = GgmlCallScope::current();
    if (is_recorded_by_ggml() || (ggml_call != nullptr && ggml_call->has_seen(handle))) {
        call.forward();
        return;
    }
    const Recorder& known = unlocked_recorder();
    if (ggml_call == nullptr &&
        (known.buffers.may_have_mapped_memory() || known.spool.is_durable())) {
        with_recorder([](Recorder& recorder) { expect_unknown_writes(recorder); });
    }
    call.forward_then([&](Recorder& recorder) {
        note_kernel(recorder, call, find_stream(recorder));
        if (ggml_call != nullptr) {
            ggml_call->note_seen(handle);
        }
    });
}

} // namespace hazard::runtime
