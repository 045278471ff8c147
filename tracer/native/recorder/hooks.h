// Puts ggml's objects under observation, and records the calls made on them.
#pragma once

#include "recorder/session.h"

namespace hazard {

// Each returns at once for an object that is observed already.
void adopt_backend(ggml::Backend* backend);
void adopt_device(ggml::Device* device);
void adopt_buffer(ggml::Buffer* buffer);

// The same, under the lock. Null for a buffer that holds no memory of its own.
TrackedBuffer* track_buffer(Recorder& recorder, ggml::Buffer* buffer);

// Takes note of a buffer's type and usage, which may have changed.
void review_buffer(ggml::Buffer* buffer);

// Frees are seen at the exported function: backends tell their buffers by the free slot.
Word free_buffer(const Arguments& arguments, AnyFunction original);

// Records the work that `describe` returns, then makes the call.
template <class Describe>
Word record_work(const Arguments& arguments, AnyFunction original, Describe describe) {
    const CallScope scope;
    if (scope.is_outermost()) {
        const Stack stack = Stack::capture();
        with_recorder([&](Recorder& recorder) { recorder.submit(describe(recorder), stack); });
    }
    return arguments.forward(original);
}

// The same for a call that returns false when it has left the work to someone else.
template <class Describe>
Word record_work_if_done(const Arguments& arguments, AnyFunction original, Describe describe) {
    const CallScope scope;
    if (!scope.is_outermost()) {
        return arguments.forward(original);
    }
    with_recorder([&](Recorder& recorder) { recorder.prepare(describe(recorder)); });
    const Word result = arguments.forward(original);
    if (returned_true(result)) {
        const Stack stack = Stack::capture();
        with_recorder([&](Recorder& recorder) { recorder.commit(describe(recorder), stack); });
    }
    return result;
}

} // namespace hazard
