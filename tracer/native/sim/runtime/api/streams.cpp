// Streams, events and host callbacks.
#include "sim/runtime/api/api.h"
#include "sim/runtime/core/wrappers.h"

namespace hazard::standin {
namespace {

constexpr unsigned kNonBlocking = 1;
constexpr unsigned kDisableTiming = 2;
constexpr unsigned kExternal = 1;

using HostFunction = void (*)(void* data);
using StreamCallback = void (*)(Handle stream, Status status, void* data);

void create_stream(Runtime& runtime, Handle* stream, unsigned flags, int priority) {
    require(stream != nullptr && flags <= kNonBlocking);
    Stream& opened =
        runtime.streams.open(current_context().device, flags != kNonBlocking, priority);
    opened.context = &current_context();
    *stream = &opened;
}

void create_event(Runtime& runtime, Handle* event, unsigned flags) {
    require(event != nullptr);
    *event = runtime.events.add({current_context().device, (flags & kDisableTiming) == 0});
}

void record_event(Runtime& runtime, Handle event, Handle handle, unsigned flags) {
    Stream& stream = runtime.stream(handle);
    require(flags <= kExternal);
    require(flags != kExternal || stream.captured.active(), Status::IllegalState);
    runtime.streams.record(stream, runtime.events.share(event), flags == kExternal);
}

Work callback(std::function<void()> call, Word function, const void* data) {
    return {WorkKind::Callback, std::move(call), nullptr, unwrapped(function, data)};
}

void launch_on_host(Runtime& runtime, Handle stream, HostFunction function, void* data) {
    require(function != nullptr);
    const auto call = [=] { function(data); };
    runtime.streams.submit(runtime.stream(stream), callback(call, to_word(function), data));
}

void add_callback(Runtime& runtime, Handle handle, StreamCallback function, void* data) {
    Stream& stream = runtime.stream(handle);
    require(function != nullptr);
    require(!stream.captured.active(), Status::StreamCaptureUnsupported);
    const auto call = [=] { function(handle, Status::Success, data); };
    runtime.streams.submit(stream, callback(call, to_word(function), data));
}

[[maybe_unused]] Context* context_of(const Stream& stream) {
    return stream.context != nullptr ? stream.context : &current_context();
}

void write_priority_range(int* least, int* greatest) {
    put_if_wanted(least, 0);
    put_if_wanted(greatest, -1);
}

} // namespace

CALL(StreamCreate, (Handle * stream), { create_stream(runtime, stream, 0, 0); })
CALL(StreamCreateWithFlags, (Handle * stream, unsigned flags),
     { create_stream(runtime, stream, flags, 0); })
COMMON_CALL(StreamCreateWithPriority, (Handle * stream, unsigned flags, int priority),
            { create_stream(runtime, stream, flags, priority); })
COMMON_CALL(StreamDestroy, (Handle stream),
            { runtime.streams.close(runtime.streams.named(stream)); })
CU_CALL(StreamCreate, (Handle * stream, unsigned flags),
        { create_stream(runtime, stream, flags, 0); })
CU_CALL(StreamDestroy_v2, (Handle stream),
        { runtime.streams.close(runtime.streams.named(stream)); })

CALL(DeviceGetStreamPriorityRange, (int* least, int* greatest),
     { write_priority_range(least, greatest); })
CU_CALL(CtxGetStreamPriorityRange, (int* least, int* greatest),
        { write_priority_range(least, greatest); })

CU_STREAM_CALL(StreamGetCtx, (Handle stream, Handle* context),
               { at(context) = context_of(runtime.stream(stream)); })
CU_STREAM_CALL(StreamGetCtx_v2, (Handle stream, Handle* context, Handle* green_context), {
    put_if_wanted(context, context_of(runtime.stream(stream)));
    put_if_wanted(green_context, nullptr);
})

COMMON_STREAM_CALL(StreamGetId, (Handle stream, unsigned long long* id),
                   { at(id) = to_word(&runtime.stream(stream)); })
COMMON_STREAM_CALL(StreamGetFlags, (Handle stream, unsigned* flags),
                   { at(flags) = runtime.stream(stream).blocking ? 0 : kNonBlocking; })
COMMON_STREAM_CALL(StreamGetPriority, (Handle stream, int* priority),
                   { at(priority) = runtime.stream(stream).priority; })
COMMON_STREAM_CALL(StreamGetDevice, (Handle stream, int* device),
                   { at(device) = runtime.stream(stream).device; })

COMMON_STREAM_CALL(StreamSynchronize, (Handle stream),
                   { runtime.streams.synchronize(runtime.stream(stream)); })
COMMON_STREAM_CALL(StreamQuery, (Handle stream),
                   { return runtime.streams.query(runtime.stream(stream)); })

COMMON_STREAM_CALL(StreamWaitEvent, (Handle stream, Handle event, unsigned flags), {
    require(flags <= kExternal);
    runtime.streams.wait(runtime.stream(stream), runtime.events.share(event), flags == kExternal);
})

COMMON_STREAM_CALL(LaunchHostFunc, (Handle stream, HostFunction function, void* data),
                   { launch_on_host(runtime, stream, function, data); })
CU_STREAM_CALL(LaunchHostFunc_v2, (Handle stream, HostFunction function, void* data),
               { launch_on_host(runtime, stream, function, data); })

COMMON_STREAM_CALL(StreamAddCallback,
                   (Handle stream, StreamCallback function, void* data, unsigned flags), {
                       require(flags == 0);
                       add_callback(runtime, stream, function, data);
                   })

CALL(EventCreate, (Handle * event), { create_event(runtime, event, 0); })
CU_CALL(EventCreate, (Handle * event, unsigned flags), { create_event(runtime, event, flags); })
CU_CALL(EventDestroy_v2, (Handle event), { runtime.events.remove(event); })
CALL(EventCreateWithFlags, (Handle * event, unsigned flags),
     { create_event(runtime, event, flags); })
COMMON_CALL(EventDestroy, (Handle event), { runtime.events.remove(event); })
COMMON_CALL(EventSynchronize, (Handle event),
            { runtime.streams.synchronize(runtime.events[event]); })
COMMON_CALL(EventQuery, (Handle event), { return runtime.streams.query(runtime.events[event]); })

COMMON_STREAM_CALL(EventRecord, (Handle event, Handle stream),
                   { record_event(runtime, event, stream, 0); })
COMMON_STREAM_CALL(EventRecordWithFlags, (Handle event, Handle stream, unsigned flags),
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

COMMON_CALL(EventElapsedTime, (float* milliseconds, Handle start, Handle end),
            { return elapsed_time(runtime, milliseconds, start, end); })
COMMON_CALL(EventElapsedTime_v2, (float* milliseconds, Handle start, Handle end),
            { return elapsed_time(runtime, milliseconds, start, end); })

} // namespace hazard::standin
