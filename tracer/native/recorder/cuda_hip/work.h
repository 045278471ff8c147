// What becomes of work that is given to a stream: an event, a node of a capture, or a step of the
// ggml call around it.
#pragma once

#include "recorder/cuda_hip/call.h"

namespace hazard::runtime {

struct StreamWork {
    StreamWork(Operation what, Word on) : operation(what), behaves_as(what), stream(on) {}

    Operation operation;
    Operation behaves_as; // Decides its rule.
    Word stream;
    Queue* queue = nullptr; // In place of `stream`, for work whose call names none.
    Spans spans;
    Spans read_at_once; // What the call reads before it returns, out of the stream's order.
    Form form = Form::Single;
};

// Makes the call, and records the work if it succeeds. Returns its event, or 0 if it has none.
EventNumber submit(RuntimeCall& call, const RuntimeFunction& function, const StreamWork& work,
                   EventNumber first_part = 0);

// Records a launch with no accesses of its own. A ggml call may have lent it a meaning.
void note_kernel(Recorder& recorder, const RuntimeCall& call, Queue& stream);

// Kernels may write to mapped host memory that their arguments do not name, and that is no store by
// the host. Call the first ahead of their launch, and the second once it is recorded.
void expect_unknown_writes(Recorder& recorder, const Spans& arguments = {});
void allow_unknown_writes(Recorder& recorder, Submission kernels, const Spans& arguments = {});

Accesses resolve_spans(Recorder& recorder, const Spans& spans);

// Whether this is inside a ggml call that is recorded as it stands, so that the work is on record.
bool is_recorded_by_ggml();

// For the calls after which a stream or BLAS handle may mean another queue.
void forget_handles();

} // namespace hazard::runtime
