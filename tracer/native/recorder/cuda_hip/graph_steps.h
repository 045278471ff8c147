// The copies and kernels of a ggml graph that uses several streams, which can race with each other.
//
// A captured graph's steps are recorded at its first launch, and again after each update.
#pragma once

#include "recorder/cuda_hip/call.h"
#include "recorder/ggml/call_scope.h"

namespace hazard::runtime {

// Whether this thread is inside such a graph. Ask it once the step has been submitted.
inline bool should_record_step(const RuntimeCall& call) {
    const GgmlCallScope* ggml_call = GgmlCallScope::current();
    return ggml_call != nullptr && ggml_call->checks_steps() && call.has_succeeded();
}

// Only device memory counts, and no weights: which of those are read can tell the prompt. A guess
// would reach across all the tensors of a buffer, so one is kept only for a kernel's PTX to refine.
inline void note_step(Recorder& recorder, Queue& stream, const Spans& spans,
                      const kernels::Launched& launch, const RuntimeFunction& function,
                      const SavedStack* stack = nullptr) {
    Work step{Operation::GraphStep, Form::Single, &stream};
    step.launch = &launch;
    for (const Span& span : spans) {
        TrackedBuffer* holder = recorder.buffers.holder_of(span.address);
        Range range;
        if (holder != nullptr && holder->memory == Memory::Device && !holder->is_released &&
            holder->usage != ggml::BufferUsage::Weights) {
            const std::uint64_t offset = to_word(span.address) - to_word(holder->base);
            range = {recorder.buffers.id_inside_graphs(*holder), offset,
                     std::min(span.length, holder->size - offset)};
        }
        if (launch.kernel != nullptr || (span.exact && range.length > 0)) {
            step.accesses.push_back(
                {{range}, span.mode, span.exact, span.name, nullptr, -1, span.width, span.stride});
        }
    }
    if (!step.accesses.empty()) {
        recorder.note_step(step, function, stack);
    }
}

inline void record_step(Recorder& recorder, const RuntimeCall& call, Queue& stream,
                        const Spans& spans, const kernels::Launched& launch = {}) {
    if (recorder.graphs.is_capturing(stream)) {
        recorder.graphs.add_node(stream, {Operation::GraphStep, 0, nullptr, nullptr, spans, launch,
                                          recorder.save_stack()});
    } else {
        note_step(recorder, stream, spans, launch, *call.function);
    }
}

} // namespace hazard::runtime
