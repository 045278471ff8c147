#include "recorder/cuda_hip/work.h"

#include <algorithm>

#include "recorder/ggml/call_scope.h"

namespace hazard::runtime {
namespace {

bool is_blocking(Operation operation) {
    return operation == Operation::Memcpy || operation == Operation::MemcpyPeer ||
           operation == Operation::Memset;
}

// Errs towards "done": watching bytes that nothing reads any more would only waste time.
Progress progress_of(Operation operation, const Accesses& accesses) {
    bool touches_device = false;
    bool touches_host = false;
    bool reads_pageable = false;
    bool writes_pageable = false;
    for (const Access& access : accesses) {
        const bool on_host = access.place.host_address != nullptr;
        const bool pageable = is_pageable(access);
        touches_host = touches_host || on_host;
        touches_device = touches_device || !on_host;
        reads_pageable = reads_pageable || (pageable && access.mode == Mode::Read);
        writes_pageable = writes_pageable || (pageable && access.mode == Mode::Write);
    }
    if (is_blocking(operation)) {
        return touches_host ? Progress::Done : Progress::HostSideDone;
    }
    if (operation != Operation::MemcpyAsync) {
        return Progress::Pending;
    }
    if (writes_pageable && touches_device) {
        return Progress::Done;
    }
    return reads_pageable || !touches_device ? Progress::HostSideDone : Progress::Pending;
}

void add_accesses(Recorder& recorder, const Spans& spans, Accesses& accesses) {
    for (const Span& span : spans) {
        if (span.length > 0) {
            accesses.push_back(
                {recorder.buffers.place_of_address(span.address, span.length, span.side), span.mode,
                 span.exact, span.name, nullptr, -1, span.width, span.stride});
        }
    }
}

Accesses mapped_memory_besides(Recorder& recorder, const Spans& arguments) {
    const Accesses named = resolve_spans(recorder, arguments);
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

bool is_step_of_ggml_call() {
    const GgmlCallScope* ggml_call = GgmlCallScope::current();
    return ggml_call != nullptr && !ggml_call->is_transfer();
}

} // namespace

bool is_recorded_by_ggml() {
    return CallScope::is_open() && GgmlCallScope::current() == nullptr;
}

void forget_handles() {
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        ggml_call->forget_handles();
    }
}

Accesses resolve_spans(Recorder& recorder, const Spans& spans) {
    Accesses accesses;
    add_accesses(recorder, spans, accesses);
    return accesses;
}

void note_kernel(Recorder& recorder, const RuntimeCall& call, Queue& stream) {
    if (recorder.graphs.capture_work(stream, Operation::KernelLaunch, {})) {
        return;
    }
    const Origin origin = call.origin(Operation::KernelLaunch);
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        ggml_call->record_on_stream(recorder, stream, origin);
    } else {
        const Work kernel{Operation::KernelLaunch, Form::Single, &stream};
        allow_unknown_writes(recorder, {stream.id, recorder.commit(kernel, origin)});
    }
}

void expect_unknown_writes(Recorder& recorder, const Spans& arguments) {
    if (recorder.buffers.may_have_mapped_memory()) {
        recorder.prepare(
            {Operation::KernelLaunch, nullptr, mapped_memory_besides(recorder, arguments)});
    }
    recorder.spool.flush_if_durable();
}

void allow_unknown_writes(Recorder& recorder, Submission kernels, const Spans& arguments) {
    if (recorder.buffers.may_have_mapped_memory()) {
        recorder.watch.begin(kernels, mapped_memory_besides(recorder, arguments));
    }
}

EventNumber submit(RuntimeCall& call, const RuntimeFunction& function, const StreamWork& work,
                   EventNumber first_part) {
    const auto stream_of = [&](Recorder& recorder) -> Queue& {
        return work.queue != nullptr ? *work.queue
                                     : recorder.streams.resolve(function, work.stream);
    };
    if (is_recorded_by_ggml()) {
        call.forward();
        return 0;
    }
    if (is_step_of_ggml_call()) {
        call.forward_then(
            [&](Recorder& recorder) { note_kernel(recorder, call, stream_of(recorder)); });
        return 0;
    }
    Work queued{work.operation, work.form};
    queued.first_part = first_part;
    with_recorder([&](Recorder& recorder) {
        queued.queue = &stream_of(recorder);
        if (!recorder.graphs.is_capturing(*queued.queue)) {
            add_accesses(recorder, work.spans, queued.accesses);
            queued.progress = progress_of(work.operation, queued.accesses);
            recorder.prepare(queued);
        }
    });
    EventNumber number = 0;
    call.forward_then([&](Recorder& recorder) {
        if (!recorder.graphs.capture_work(*queued.queue, work.operation, work.spans)) {
            if (!work.read_at_once.empty()) {
                const Work reading{work.operation, nullptr,
                                   resolve_spans(recorder, work.read_at_once)};
                recorder.commit(reading, {&function, work.operation});
            }
            if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
                ggml_call->label(queued);
            }
            number = recorder.commit(queued, {&function, work.behaves_as});
            if (is_blocking(work.operation) &&
                recorder.streams.transfers_synchronize(queued.queue->device)) {
                const EventRecord entry =
                    ordering_event(Operation::Synchronize, queued.queue, nullptr);
                recorder.leave_wait(recorder.enter_wait(entry, queued.queue->clock,
                                                        call.origin(Operation::Synchronize)));
            }
        }
    });
    return number;
}

} // namespace hazard::runtime
