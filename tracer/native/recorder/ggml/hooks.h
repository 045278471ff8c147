// Puts ggml's objects under observation, and records the calls made on them.
#pragma once

#include "recorder/core/entry.h"
#include "recorder/ggml/call_scope.h"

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

// For a free that ggml made without its exported function, and that has released the memory.
void record_deleted_buffer(ggml::Buffer* buffer);

enum class Answer { AlwaysDone, FalseIfDeclined };

// Makes a call, and records the work that `describe` fills in. If the backend hands that work to a
// recorded GPU runtime, the hooks there record it, and this only lends them its meaning.
template <Answer answer, class Describe>
Word record_and_call(const Arguments& arguments, AnyFunction original, Describe describe) {
    const CallScope scope;
    if (!scope.is_outermost()) {
        return arguments.forward(original);
    }
    Work work;
    GgmlCallScope ggml_call;
    bool is_undecided = false;
    with_recorder([&](Recorder& recorder) {
        describe(recorder, work);
        recorder.prepare(work);
        if (recorder.is_on_runtime(work)) {
            ggml_call.attach(work);
        } else if (answer == Answer::FalseIfDeclined) {
            is_undecided = true;
        } else {
            recorder.commit(work, kGgmlCall);
        }
    });
    const Word result = arguments.forward(original);
    if (answer == Answer::FalseIfDeclined && !returned_true(result)) {
        return result;
    }
    if (is_undecided) {
        with_recorder([&](Recorder& recorder) { recorder.commit(work, kGgmlCall); });
    } else if (ggml_call.is_unclaimed()) {
        with_recorder([&](Recorder& recorder) { ggml_call.commit_unclaimed(recorder); });
    } else if (ggml_call.has_late_steps()) {
        with_recorder([&](Recorder& recorder) { ggml_call.record_late_steps(recorder); });
    }
    return result;
}

template <Answer answer = Answer::AlwaysDone, class Describe>
Word record_work(const Arguments& arguments, AnyFunction original, Describe describe) {
    const Word result = record_and_call<answer>(arguments, original, describe);
    insert_due_waits();
    return result;
}

// Returns a hook in place of a backend's all-reduce procedures.
Word find_procedure(const Arguments& arguments, AnyFunction original);

} // namespace hazard
