// Streams, events and host callbacks.
#include "common/modules.h"
#include "common/symbols.h"
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

constexpr unsigned kNonBlocking = 1;
constexpr unsigned kDisableTiming = 2;

void create_stream(Stream*& stream, unsigned flags, int priority) {
    require(flags <= kNonBlocking);
    Context& context = current_context();
    stream = &state().open_stream(context.device, flags != kNonBlocking, priority, &context);
}

void create_event(Event*& event, unsigned flags) {
    event = keep(Event{current_context().device, (flags & kDisableTiming) == 0});
}

// Programs divide by the time, so it is not zero.
Status get_elapsed_time(float& milliseconds, Event& start, Event& end) {
    for (Event* event : {&start, &end}) {
        require(event->timed && event->mark.queue != nullptr, Status::InvalidResourceHandle);
        if (query_event(*event) == Status::NotReady) {
            return Status::NotReady;
        }
    }
    milliseconds = 0.001F;
    return Status::Success;
}

AddressRange find_recorder_code() {
    AddressRange code{};
    for_each_module([&](const dl_phdr_info& module) {
        const bool is_recorder = file_name(module.dlpi_name) == "libhazard_recorder.so";
        code = is_recorder ? extent_of(module) : code;
        return is_recorder;
    });
    return code;
}

// The recorder passes a wrapper of its own in place of each callback. The wrapper's data starts
// with the program's function.
void submit_callback(Stream& stream, Word function, const void* data, std::function<void()> call) {
    static const AddressRange recorder_code = find_recorder_code();
    require(function != 0);
    const bool is_wrapper = recorder_code.holds(function) && data != nullptr;
    const void* own = is_wrapper ? *static_cast<const void* const*>(data)
                                 : reinterpret_cast<const void*>(function);
    submit(stream, {WorkKind::Callback, std::move(call), nullptr, own});
}

void launch_on_host(Stream& stream, void (*function)(void*), void* data) {
    submit_callback(stream, to_word(function), data, [=] { function(data); });
}

void add_callback(Stream* handle, void (*function)(Stream*, Status, void*), void* data,
                  unsigned flags) {
    require(flags == 0);
    Stream& stream = resolve(handle);
    require(!stream.captured.active(), Status::StreamCaptureUnsupported);
    submit_callback(stream, to_word(function), data,
                    [=] { function(handle, Status::Success, data); });
}

Context* context_of(const Stream& stream) {
    return stream.context != nullptr ? stream.context : &current_context();
}

} // namespace

CALL(StreamCreate, [](Stream*& stream) { create_stream(stream, 0, 0); })
CALL(StreamCreateWithFlags, [](Stream*& stream, unsigned how) { create_stream(stream, how, 0); })
CU_CALL(StreamCreate, like::cudaStreamCreateWithFlags)
COMMON_CALL(StreamCreateWithPriority, create_stream)
COMMON_CALL(StreamDestroy, destroy_stream)
CU_CALL(StreamDestroy_v2, destroy_stream)

CALL(DeviceGetStreamPriorityRange, [](int* least, int* greatest) {
    put_if_wanted(least, 0);
    put_if_wanted(greatest, -1);
})
CU_CALL(CtxGetStreamPriorityRange, like::cudaDeviceGetStreamPriorityRange)

CU_STREAM_CALL(StreamGetCtx, [](Stream& stream, Context*& owner) { owner = context_of(stream); })
CU_STREAM_CALL(StreamGetCtx_v2, [](Stream& stream, Context** owner, void** green_context) {
    put_if_wanted(owner, context_of(stream));
    put_if_wanted(green_context, nullptr);
})

COMMON_STREAM_CALL(StreamGetId, [](Stream& stream, Word& id) { id = to_word(&stream); })
COMMON_STREAM_CALL(StreamGetDevice, [](Stream& stream, int& device) { device = stream.device; })
COMMON_STREAM_CALL(StreamGetPriority, [](Stream& stream, int& level) { level = stream.priority; })
COMMON_STREAM_CALL(StreamGetFlags, [](Stream& stream, unsigned& flags) {
    flags = stream.blocking ? 0 : kNonBlocking;
})

COMMON_STREAM_CALL(StreamSynchronize, synchronize_stream)
COMMON_STREAM_CALL(StreamQuery, query_stream)
COMMON_STREAM_CALL(StreamWaitEvent, wait_for_event)
COMMON_STREAM_CALL(StreamAddCallback, add_callback)
COMMON_STREAM_CALL(LaunchHostFunc, launch_on_host)
CU_STREAM_CALL(LaunchHostFunc_v2, launch_on_host)

CALL(EventCreate, [](Event*& event) { create_event(event, 0); })
CALL(EventCreateWithFlags, create_event)
CU_CALL(EventCreate, create_event)
COMMON_CALL(EventDestroy, destroy<Event>)
CU_CALL(EventDestroy_v2, destroy<Event>)
COMMON_CALL(EventSynchronize, synchronize_event)
COMMON_CALL(EventQuery, query_event)
COMMON_CALL(EventElapsedTime, get_elapsed_time)
COMMON_CALL(EventElapsedTime_v2, get_elapsed_time)
COMMON_STREAM_CALL(EventRecordWithFlags, record_event)
COMMON_STREAM_CALL(EventRecord, [](Event* event, Stream& on) { record_event(event, on, 0); })

} // namespace hazard::standin
