// What becomes of work that is given to a stream: an event, a node of a capture, or a step of the
// ggml call or the PyTorch operator around it.
#pragma once

#include <functional>

#include "recorder/cuda_hip/graph_steps.h"
#include "recorder/pytorch/operator_call.h"

namespace hazard::runtime {

// How a call names its stream.
struct StreamHandle {
    Word word;
    bool is_blas = false; // It is a BLAS handle, which is bound to a stream.

    Queue& resolve(Recorder& recorder, const RuntimeCall& call) const {
        return is_blas ? recorder.streams.resolve_blas(*call.function, word)
                       : recorder.streams.resolve(*call.function, word);
    }
};

// Virtual memory is mapped in pieces, each an allocation, and a span may run through several.
inline void add_access(Recorder& recorder, Span span, Accesses& accesses) {
    while (span.length > 0) {
        Place place = recorder.buffers.place_of_address(span.address, span.length, span.side);
        const std::uint64_t inside = place.range.length = std::min(span.length, place.mapped_bytes);
        accesses.push_back(
            {place, span.mode, span.exact, span.name, nullptr, -1, span.width, span.stride});
        const std::uint64_t into_row = span.stride != 0 ? inside % span.stride : 0;
        if (inside < span.length && into_row > 0 && into_row < span.width) {
            const std::uint64_t rest = std::min(span.width - into_row, span.length - inside);
            add_access(recorder,
                       {span.address + inside, rest, span.mode, span.side, span.exact, span.name},
                       accesses);
        }
        const std::uint64_t done = inside + (into_row > 0 ? span.stride - into_row : 0);
        span.address += done;
        span.length -= std::min(span.length, done);
    }
}

inline void add_accesses(Recorder& recorder, const Spans& spans, Accesses& accesses) {
    for (const Span& span : spans) {
        add_access(recorder, span, accesses);
    }
}

inline Accesses accesses_of(Recorder& recorder, const Spans& spans) {
    Accesses accesses;
    add_accesses(recorder, spans, accesses);
    return accesses;
}

inline Accesses mapped_memory_besides(Recorder& recorder, const Accesses& named) {
    Accesses others;
    for (const Access& mapped : recorder.buffers.mapped_memory()) {
        if (std::none_of(named.begin(), named.end(), [&](const Access& access) {
                return access.place.range.overlaps(mapped.place.range);
            })) {
            others.push_back(mapped);
        }
    }
    return others;
}

// Kernels may write to mapped host memory that their arguments do not name, and that is no store by
// the host. Call the first ahead of their launch, and the second once it is recorded.
inline void expect_unnamed_writes(Recorder& recorder, const Accesses& named) {
    if (recorder.buffers.may_have_mapped_memory()) {
        recorder.prepare(
            {Operation::KernelLaunch, nullptr, mapped_memory_besides(recorder, named)});
    }
}

inline void allow_unnamed_writes(Recorder& recorder, Submission kernels, const Accesses& named) {
    if (recorder.buffers.may_have_mapped_memory()) {
        recorder.watch.begin(kernels, mapped_memory_besides(recorder, named));
    }
}

// Records that the call has waited for the stream.
inline void note_stream_wait(Recorder& recorder, const RuntimeCall& call, const Queue& stream) {
    const EventRecord entry = ordering_event(Operation::Synchronize, &stream, nullptr);
    recorder.leave_wait(recorder.enter_wait(entry, stream.clock, call.origin(entry.operation)));
}

// Whether this thread is inside a ggml call. That call says what is touched, so its thousand
// launches need not be read.
inline bool is_inside_ggml() {
    return CallScope::is_open() || GgmlCallScope::current() != nullptr;
}

// Whether this thread is inside a PyTorch operator that says all that its launches touch.
inline bool is_inside_known_operator() {
    const pytorch::OperatorCall* call = pytorch::OperatorCall::current();
    return call != nullptr && call->is_complete();
}

// Call it when a stream or BLAS handle may have come to mean another queue.
inline void forget_handles() {
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        ggml_call->forget_handles();
    }
}

// Makes a call inside ggml, and puts the ggml call's footprint on the stream that it names.
[[gnu::noinline]] inline void forward_step(RuntimeCall& call, StreamHandle handle) {
    GgmlCallScope* ggml_call = GgmlCallScope::current();
    // Handle 0 is another stream in a per-thread variant.
    const Word key = call.function->defaults_to_per_thread ? ~handle.word : handle.word;
    if (ggml_call == nullptr || ggml_call->has_seen(key)) {
        call.forward(); // Its work is on record already.
        return;
    }
    call.forward_then([&](Recorder& recorder) {
        Queue& stream = handle.resolve(recorder, call);
        if (!recorder.graphs.capture_work(stream, Operation::KernelLaunch, {})) {
            ggml_call->record_on_stream(recorder, stream, call.origin(Operation::KernelLaunch));
        }
        ggml_call->note_seen(key);
    });
}

// The same for any step but the launch of a captured graph: only the tensors say what it touches.
inline void submit_step(RuntimeCall& call, StreamHandle handle) {
    GgmlCallScope* ggml_call = GgmlCallScope::current();
    if (ggml_call != nullptr && ggml_call->has_unread_graph()) {
        with_recorder([&](Recorder& recorder) { ggml_call->read_graph(recorder); });
    }
    forward_step(call, handle);
}

// The work of one call. Prepare it ahead of the call, and commit it if that succeeds.
class StreamWork {
  public:
    StreamWork(RuntimeCall& call, Operation operation, StreamHandle handle,
               Form form = Form::Single)
        : behaves_as(operation), call_(call), handle_(handle), work_(operation, form) {}

    Operation behaves_as; // Decides its rule.
    Spans spans;
    bool may_write_unnamed = false; // See expect_unnamed_writes.

    // For a kernel whose spans are those of the launch's pointers.
    void refine_by(const kernels::Launched& launch) { work_.launch = &launch; }

    // Prepares it, makes the call and commits it. Returns its event, or 0 if it has none.
    EventNumber submit(EventNumber first_part = 0) {
        EventNumber number = 0;
        work_.first_part = first_part;
        if (!submit_if_step()) {
            with_recorder([&](Recorder& recorder) { prepare(recorder); });
            call_.forward_then([&](Recorder& recorder) { number = commit(recorder); });
        }
        return number;
    }

    // Returns whether it is only a step of a ggml call, and then makes the call. The copies and
    // memsets of a ggml transfer are work in their own right.
    bool submit_if_step() {
        const GgmlCallScope* ggml_call = GgmlCallScope::current();
        const bool is_step = ggml_call != nullptr ? !ggml_call->is_transfer() : is_inside_ggml();
        if (is_step) {
            submit_step(call_, handle_);
        }
        if (is_step && should_record_step(call_) && !is_blocking()) {
            with_recorder(
                [&](Recorder& recorder) { record_step(recorder, call_, stream(recorder), spans); });
        }
        return is_step;
    }

    Queue& stream(Recorder& recorder) {
        if (work_.queue == nullptr) {
            work_.queue = &handle_.resolve(recorder, call_);
        }
        return *work_.queue;
    }

    // Whether it is a launch that the PyTorch operator around it accounts for.
    bool is_part_of_operator() const {
        return operator_ != nullptr && work_.operation == Operation::KernelLaunch;
    }

    void prepare(Recorder& recorder) {
        if (operator_ != nullptr && !is_part_of_operator()) {
            operator_->label(spans);
        }
        if (!recorder.graphs.is_capturing(stream(recorder))) {
            add_accesses(recorder, spans, work_.accesses);
            if (may_write_unnamed) {
                expect_unnamed_writes(recorder, work_.accesses);
            }
            work_.progress = progress();
            recorder.prepare(work_);
        }
        if (work_.operation == Operation::KernelLaunch) {
            recorder.spool.flush_if_durable();
        }
    }

    // Returns its event, or 0 if it is captured or part of an operator.
    EventNumber commit(Recorder& recorder) {
        Queue& queue = stream(recorder);
        if (is_part_of_operator()) {
            operator_->add_launch(recorder, queue, call_.function->layer, spans);
            return 0;
        }
        pytorch::cached_blocks().note_uses(spans, queue);
        if (operator_ != nullptr && !is_blocking() && progress() == Progress::Pending) {
            operator_->note_transfer(queue, spans);
        }
        if (recorder.graphs.capture_work(queue, work_.operation, spans, work_.launch)) {
            return 0;
        }
        const bool waits =
            is_blocking() && recorder.streams.synchronizing_devices.count(queue.device) != 0;
        GgmlCallScope* ggml_call = GgmlCallScope::current();
        if (ggml_call != nullptr) {
            ggml_call->label(work_);
        }
        const EventNumber number = recorder.commit(work_, call_.origin(behaves_as));
        if (ggml_call != nullptr) {
            ggml_call->last_transfer = number;
        }
        if (may_write_unnamed) {
            allow_unnamed_writes(recorder, {queue.id, number}, work_.accesses);
        }
        if (waits) {
            note_stream_wait(recorder, call_, queue);
        }
        return number;
    }

  private:
    bool is_blocking() const {
        return work_.operation == Operation::Memcpy || work_.operation == Operation::MemcpyPeer ||
               work_.operation == Operation::Memset;
    }

    template <class Predicate> bool has_access(Predicate predicate) const {
        return std::any_of(work_.accesses.begin(), work_.accesses.end(), predicate);
    }

    // Errs towards "done": watching bytes that nothing reads any more would only waste time.
    Progress progress() const {
        const auto is_on_host = [](const Access& one) { return one.place.host_address != nullptr; };
        const auto writes_pageable = [](const Access& access) {
            return is_pageable(access) && access.mode == Mode::Write;
        };
        if (is_blocking()) {
            return has_access(is_on_host) ? Progress::Done : Progress::HostSideDone;
        }
        if (work_.operation != Operation::MemcpyAsync) {
            return Progress::Pending;
        }
        if (!has_access(std::not_fn(is_on_host))) {
            return Progress::HostSideDone;
        }
        if (has_access(writes_pageable)) {
            return Progress::Done;
        }
        return has_access(is_pageable) ? Progress::HostSideDone : Progress::Pending;
    }

    RuntimeCall& call_;
    StreamHandle handle_;
    Work work_;
    pytorch::OperatorCall* const operator_ = pytorch::OperatorCall::current();
};

} // namespace hazard::runtime
