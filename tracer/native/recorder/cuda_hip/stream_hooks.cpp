// Devices, streams and events.
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/structs.h"
#include "recorder/cuda_hip/work.h"
#include "recorder/ggml/call_scope.h"

namespace hazard::runtime {
namespace {

Wait enter_stream_wait(Recorder& recorder, const RuntimeCall& call) {
    const Queue& stream = call.stream(recorder, call.words[0]);
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        ggml_call->note_wait(stream);
    }
    const EventRecord entry = ordering_event(Operation::Synchronize, &stream, nullptr);
    const bool is_legacy = stream.kind == QueueKind::Legacy;
    // For hipStreamLegacy, unlike the null handle, HIP waits only for the stream's last command.
    if (is_legacy && call.function.layer == Layer::Hip && call.words[0] != 0) {
        return recorder.enter_wait(entry, stream.clock, call.origin(Operation::EventSynchronize));
    }
    return recorder.enter_wait(
        entry, is_legacy ? recorder.queues.clock_of_device(stream, true) : stream.clock,
        call.origin(Operation::Synchronize));
}

Wait enter_event_wait(Recorder& recorder, const RuntimeCall& call, std::size_t argument) {
    const GpuEvent& event = recorder.queues.gpu_event(call.pointer<void>(argument));
    return recorder.enter_wait(ordering_event(Operation::EventSynchronize, nullptr, &event),
                               event.clock, call.origin(Operation::EventSynchronize));
}

Wait enter_device_wait(Recorder& recorder, const RuntimeCall& call) {
    const Queue& legacy = call.legacy_stream(recorder);
    return recorder.enter_wait(ordering_event(Operation::DeviceSynchronize, &legacy, nullptr),
                               recorder.queues.clock_of_device(legacy, false),
                               call.origin(Operation::DeviceSynchronize));
}

bool forward_while_guarding(RuntimeCall& call) {
    const guards::Resumption resumption;
    return call.forward();
}

template <class Enter> void record_wait(RuntimeCall& call, Enter enter) {
    Wait wait;
    with_recorder([&](Recorder& recorder) { wait = enter(recorder); });
    const bool succeeded = forward_while_guarding(call);
    with_recorder([&](Recorder& recorder) { recorder.leave_wait(wait, succeeded); });
}

void add_stream(RuntimeCall& call, QueueKind kind) {
    call.forward_then([&](Recorder& recorder) {
        const Queue& stream = recorder.streams.add(call.function.layer, call.result(0), kind);
        recorder.note(ordering_event(Operation::QueueNew, &stream, nullptr),
                      call.origin(Operation::QueueNew));
    });
    forget_handles();
}

void record(RuntimeCall& call, bool is_external) {
    call.forward_then([&](Recorder& recorder) {
        const Queue& stream = call.stream(recorder, call.words[1]);
        const void* event = call.pointer<void>(0);
        if (!recorder.graphs.capture_record(stream, event, is_external)) {
            recorder.record_gpu_event(&stream, recorder.queues.gpu_event(event),
                                      call.origin(Operation::EventRecord));
            if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
                ggml_call->note_record(stream);
            }
        }
    });
}

void forget_event(Recorder& recorder, const void* event) {
    recorder.queues.remove_gpu_event(event);
    recorder.graphs.forget_event(event);
}

} // namespace

void set_device(RuntimeCall& call) {
    if (call.forward()) {
        current_device(call.function.layer) = call.integer(0);
        forget_handles();
    }
}

void synchronize_device(RuntimeCall& call) {
    record_wait(call, [&](Recorder& recorder) { return enter_device_wait(recorder, call); });
}

// The device's memory goes with it, so nothing may be compared afterwards.
void reset_device(RuntimeCall& call) {
    record_wait(call, [&](Recorder& recorder) {
        const Wait wait = enter_device_wait(recorder, call);
        recorder.retire(wait.clock);
        recorder.watch.distrust_buffers();
        recorder.buffers.release(call.legacy_stream(recorder).device);
        return wait;
    });
}

void set_device_flags(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.set_transfers_synchronize(call.legacy_stream(recorder).device,
                                                   (call.integer(0) & kSyncMemopsFlag) != 0);
    });
}

void create_stream(RuntimeCall& call) {
    add_stream(call, QueueKind::Blocking);
}

void create_stream_with_flags(RuntimeCall& call) {
    add_stream(call, (call.integer(1) & kNonBlockingFlag) != 0 ? QueueKind::NonBlocking
                                                               : QueueKind::Blocking);
}

// Handles are dropped before the call, since afterwards another thread can be given the same one.
void destroy_stream(RuntimeCall& call) {
    const Queue* stream = nullptr;
    with_recorder([&](Recorder& recorder) {
        stream = &call.stream(recorder, call.words[0]);
        recorder.streams.remove(call.words[0]);
        recorder.notice_stores();
    });
    call.forward_then([&](Recorder& recorder) {
        recorder.note(ordering_event(Operation::QueueFree, stream, nullptr),
                      call.origin(Operation::QueueFree));
        if (stream->kind == QueueKind::Blocking || stream->kind == QueueKind::NonBlocking) {
            recorder.close_queue(stream->id);
        }
    });
}

void synchronize_stream(RuntimeCall& call) {
    record_wait(call, [&](Recorder& recorder) { return enter_stream_wait(recorder, call); });
}

// Only a query that succeeds is recorded: a polling loop would flood the trace.
void query_stream(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.callbacks.note_wait(call.stream(recorder, call.words[0]).clock);
        recorder.leave_wait(enter_stream_wait(recorder, call));
    });
}

void create_event(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        const void* handle = call.result<void*>(0);
        forget_event(recorder, handle);
        recorder.note(
            ordering_event(Operation::EventNew, nullptr, &recorder.queues.gpu_event(handle)),
            call.origin(Operation::EventNew));
    });
}

void destroy_event(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) {
        const void* handle = call.pointer<void>(0);
        recorder.note(
            ordering_event(Operation::EventFree, nullptr, &recorder.queues.gpu_event(handle)),
            call.origin(Operation::EventFree));
        forget_event(recorder, handle);
    });
    call.forward();
}

void record_event(RuntimeCall& call) {
    record(call, false);
}

void record_event_with_flags(RuntimeCall& call) {
    record(call, (call.integer(2) & kExternalFlag) != 0);
}

void wait_for_event(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        Queue& stream = call.stream(recorder, call.words[0]);
        const void* event = call.pointer<void>(1);
        if (!recorder.graphs.capture_wait(stream, event, (call.integer(2) & kExternalFlag) != 0)) {
            recorder.wait_for_gpu_event(stream, recorder.queues.gpu_event(event),
                                        call.origin(Operation::EventWait));
        }
    });
}

void synchronize_event(RuntimeCall& call) {
    record_wait(call, [&](Recorder& recorder) { return enter_event_wait(recorder, call, 0); });
}

void query_event(RuntimeCall& call) {
    call.forward_then(
        [&](Recorder& recorder) { recorder.leave_wait(enter_event_wait(recorder, call, 0)); });
}

// It succeeds only once both events are complete, so it is a query of each.
void time_events(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.leave_wait(enter_event_wait(recorder, call, 1));
        recorder.leave_wait(enter_event_wait(recorder, call, 2));
    });
}

} // namespace hazard::runtime
