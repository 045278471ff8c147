// Streams, events and host callbacks.
#include "standin/api/api.h"

namespace hazard::standin {
namespace {

constexpr unsigned kNonBlocking = 1;
constexpr unsigned kDisableTiming = 2;
constexpr unsigned kExternal = 1;

using HostFunction = void (*)(void* data);
using StreamCallback = void (*)(Handle stream, Status status, void* data);

void create_stream(Runtime& runtime, Handle* stream, unsigned flags, int priority) {
    require(stream != nullptr && flags <= kNonBlocking);
    *stream = &runtime.streams.open(this_thread.device, flags != kNonBlocking, priority);
}

void create_event(Runtime& runtime, Handle* event, unsigned flags) {
    require(event != nullptr);
    *event = runtime.events.add({this_thread.device, (flags & kDisableTiming) == 0});
}

void record_event(Runtime& runtime, Handle event, Handle handle, unsigned flags) {
    Stream& stream = runtime.stream(handle);
    require(flags <= kExternal);
    require(flags != kExternal || stream.captured.active(), Status::IllegalState);
    runtime.streams.record(stream, runtime.events.share(event), flags == kExternal);
}

} // namespace

CALL(StreamCreate, (Handle * stream), { create_stream(runtime, stream, 0, 0); })
CALL(StreamCreateWithFlags, (Handle * stream, unsigned flags),
     { create_stream(runtime, stream, flags, 0); })
CALL(StreamCreateWithPriority, (Handle * stream, unsigned flags, int priority),
     { create_stream(runtime, stream, flags, priority); })
CALL(StreamDestroy, (Handle stream), { runtime.streams.close(runtime.streams.named(stream)); })

CALL(DeviceGetStreamPriorityRange, (int* least, int* greatest), {
    if (least != nullptr) {
        *least = 0;
    }
    if (greatest != nullptr) {
        *greatest = -1;
    }
})

STREAM_CALL(StreamGetFlags, (Handle stream, unsigned* flags),
            { at(flags) = runtime.stream(stream).blocking ? 0 : kNonBlocking; })
STREAM_CALL(StreamGetPriority, (Handle stream, int* priority),
            { at(priority) = runtime.stream(stream).priority; })
STREAM_CALL(StreamGetDevice, (Handle stream, int* device),
            { at(device) = runtime.stream(stream).device; })

STREAM_CALL(StreamSynchronize, (Handle stream),
            { runtime.streams.synchronize(runtime.stream(stream)); })
STREAM_CALL(StreamQuery, (Handle stream), { return runtime.streams.query(runtime.stream(stream)); })

STREAM_CALL(StreamWaitEvent, (Handle stream, Handle event, unsigned flags), {
    require(flags <= kExternal);
    runtime.streams.wait(runtime.stream(stream), runtime.events.share(event), flags == kExternal);
})

STREAM_CALL(LaunchHostFunc, (Handle stream, HostFunction function, void* data), {
    require(function != nullptr);
    runtime.streams.submit(runtime.stream(stream), {WorkKind::Callback, [=] { function(data); }});
})

STREAM_CALL(StreamAddCallback, (Handle stream, StreamCallback function, void* data, unsigned flags),
            {
                require(function != nullptr && flags == 0);
                require(!runtime.stream(stream).captured.active(),
                        Status::StreamCaptureUnsupported);
                const auto call = [=] { function(stream, Status::Success, data); };
                runtime.streams.submit(runtime.stream(stream), {WorkKind::Callback, call});
            })

CALL(EventCreate, (Handle * event), { create_event(runtime, event, 0); })
CALL(EventCreateWithFlags, (Handle * event, unsigned flags),
     { create_event(runtime, event, flags); })
CALL(EventDestroy, (Handle event), { runtime.events.remove(event); })
CALL(EventSynchronize, (Handle event), { runtime.streams.synchronize(runtime.events[event]); })
CALL(EventQuery, (Handle event), { return runtime.streams.query(runtime.events[event]); })

STREAM_CALL(EventRecord, (Handle event, Handle stream),
            { record_event(runtime, event, stream, 0); })
STREAM_CALL(EventRecordWithFlags, (Handle event, Handle stream, unsigned flags),
            { record_event(runtime, event, stream, flags); })

namespace {

// Programs divide by the time, so it is not zero.
Status elapsed_time(Runtime& runtime, float* milliseconds, Handle start, Handle end) {
    for (Event* event : {&runtime.events[start], &runtime.events[end]}) {
        require(event->timed && event->mark.stream != nullptr, Status::InvalidResourceHandle);
        if (runtime.streams.query(*event) == Status::NotReady) {
            return Status::NotReady;
        }
    }
    at(milliseconds) = 0.001F;
    return Status::Success;
}

} // namespace

CALL(EventElapsedTime, (float* milliseconds, Handle start, Handle end),
     { return elapsed_time(runtime, milliseconds, start, end); })
CALL(EventElapsedTime_v2, (float* milliseconds, Handle start, Handle end),
     { return elapsed_time(runtime, milliseconds, start, end); })

} // namespace hazard::standin
