// Streams and events, and the host's waits for them.
#pragma once

#include "recorder/cuda_hip/structs.h"
#include "recorder/cuda_hip/work.h"
#include "recorder/pytorch/attach.h"
#include "recorder/pytorch/watchdog.h"

namespace hazard::runtime {

using EnterWait = Wait (*)(Recorder&, const RuntimeCall&);

// Makes a call that blocks. Its start is recorded too, so that a hang shows.
inline void record_wait(RuntimeCall& call, EnterWait enter) {
    Wait wait;
    with_recorder([&](Recorder& recorder) { wait = enter(recorder, call); });
    {
        const guards::Resumption resumption;
        call.forward();
    }
    with_recorder([&](Recorder& recorder) { recorder.leave_wait(wait, call.has_succeeded()); });
}

inline Wait enter_stream_wait(Recorder& recorder, const RuntimeCall& call) {
    const Queue& stream = call.stream(recorder, 0);
    EventNumber own_work = 0;
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        ggml_call->note_wait(stream);
        own_work = ggml_call->last_transfer;
    }
    const EventRecord entry = ordering_event(Operation::Synchronize, &stream, nullptr);
    if (stream.kind != QueueKind::Legacy) {
        return recorder.enter_wait(entry, stream.clock, call.origin(Operation::Synchronize),
                                   own_work);
    }
    // For hipStreamLegacy, unlike the null handle, HIP waits only for the stream's last command.
    if (call.is_hip() && call.words[0] != 0) {
        return recorder.enter_wait(entry, stream.clock, call.origin(Operation::EventSynchronize));
    }
    return recorder.enter_wait(entry, recorder.queues.clock_of_device(stream, true),
                               call.origin(Operation::Synchronize));
}

template <std::size_t argument> Wait enter_event_wait(Recorder& recorder, const RuntimeCall& call) {
    const GpuEvent& event = recorder.queues.gpu_event(call.pointer(argument));
    return recorder.enter_wait(ordering_event(Operation::EventSynchronize, nullptr, &event),
                               event.clock, call.origin(Operation::EventSynchronize));
}

// Only a query that succeeds is recorded: a polling loop would flood the trace.
inline void query_stream(Recorder& recorder, const RuntimeCall& call) {
    recorder.callbacks.note_wait(call.stream(recorder, 0).clock);
    recorder.leave_wait(enter_stream_wait(recorder, call));
}

inline void query_event(Recorder& recorder, const RuntimeCall& call) {
    if (pytorch::is_watchdog_thread()) {
        pytorch::watchdog_queries().put_off(call.pointer(0), call.function);
    } else {
        recorder.leave_wait(enter_event_wait<0>(recorder, call));
    }
}

// It succeeds only once both events are complete, so it is a query of each.
inline void time_events(Recorder& recorder, const RuntimeCall& call) {
    recorder.leave_wait(enter_event_wait<1>(recorder, call));
    recorder.leave_wait(enter_event_wait<2>(recorder, call));
}

inline void create_stream(Recorder& recorder, const RuntimeCall& call, bool is_non_blocking) {
    const QueueKind kind = is_non_blocking ? QueueKind::NonBlocking : QueueKind::Blocking;
    const Queue& stream = recorder.streams.add(call.function->layer, call.result(0), kind);
    call.note(recorder, Operation::QueueNew, &stream);
    forget_handles();
}

// The handle is dropped before the call, since afterwards another thread can be given the same one.
inline void destroy_stream(RuntimeCall& call) {
    const Queue* stream = nullptr;
    with_recorder([&](Recorder& recorder) {
        stream = &call.stream(recorder, 0);
        recorder.streams.remove(call.words[0]);
        recorder.notice_stores();
    });
    call.forward_then([&](Recorder& recorder) {
        call.note(recorder, Operation::QueueFree, stream);
        if (stream->kind == QueueKind::Blocking || stream->kind == QueueKind::NonBlocking) {
            recorder.close_queue(stream->id);
        }
    });
}

inline void forget_event(Recorder& recorder, const void* event) {
    recorder.queues.remove_gpu_event(event);
    recorder.graphs.forget_event(event);
}

inline void create_event(Recorder& recorder, const RuntimeCall& call) {
    const void* event = call.result<void*>(0);
    forget_event(recorder, event);
    call.note(recorder, Operation::EventNew, nullptr, &recorder.queues.gpu_event(event));
}

inline void destroy_event(Recorder& recorder, const RuntimeCall& call) {
    pytorch::watchdog_queries().record(recorder, call.pointer(0));
    call.note(recorder, Operation::EventFree, nullptr, &recorder.queues.gpu_event(call.pointer(0)));
    forget_event(recorder, call.pointer(0));
}

inline void record_event(Recorder& recorder, const RuntimeCall& call, bool is_external) {
    pytorch::watchdog_queries().record(recorder, call.pointer(0));
    const Queue& stream = call.stream(recorder, 1);
    if (!recorder.graphs.capture_record(stream, call.pointer(0), is_external)) {
        recorder.record_gpu_event(&stream, recorder.queues.gpu_event(call.pointer(0)),
                                  call.origin(Operation::EventRecord));
    }
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        ggml_call->note_record(stream);
    }
}

inline void wait_for_event(Recorder& recorder, const RuntimeCall& call) {
    Queue& stream = call.stream(recorder, 0);
    if (!recorder.graphs.capture_wait(stream, call.pointer(1), call.has_flag(2, kExternalFlag))) {
        recorder.wait_for_gpu_event(stream, recorder.queues.gpu_event(call.pointer(1)),
                                    call.origin(Operation::EventWait));
    }
}

} // namespace hazard::runtime
