#include "sim/runtime/core/streams.h"

#include <algorithm>

#include "sim/ggml/notes.h"
#include "sim/runtime/core/runtime.h"

namespace hazard::standin {
namespace {

constexpr std::uintptr_t kLegacyHandle = 1;
constexpr std::uintptr_t kPerThreadHandle = 2;
constexpr unsigned kExternal = 1;

Stream& legacy_stream(int device) {
    return *state().streams[static_cast<std::size_t>(device)];
}

Stream& created_stream(const Stream* handle) {
    for (const auto& stream : state().streams) {
        if (stream.get() == handle && !stream->destroyed) {
            return *stream;
        }
    }
    throw Failure{Status::InvalidResourceHandle};
}

bool means_per_thread(std::uintptr_t handle) {
    if (handle == kLegacyHandle) {
        return this_thread.per_thread == PerThread::NullAndLegacy;
    }
    return handle == kPerThreadHandle || this_thread.per_thread != PerThread::Explicit;
}

simulator::Mark end_of(const Stream& stream) {
    return state().scheduler.end_of(stream.queue);
}

bool is_idle(const Stream& stream) {
    return stream.queue->tasks.empty();
}

void follow(const Stream& stream, const simulator::Mark& mark) {
    if (!reached(mark) && mark.queue != stream.queue) {
        state().scheduler.submit(stream.queue, {mark, nullptr});
    }
}

// The legacy stream and the device's blocking streams wait for each other.
void follow_implicitly(const Stream& stream) {
    if (is_legacy(stream)) {
        for (const auto& other : state().streams) {
            if (other->device == stream.device && other->blocking) {
                refuse_if_capturing(other->captured, Status::StreamCaptureImplicit);
                follow(stream, end_of(*other));
            }
        }
    } else if (stream.blocking && !is_idle(legacy_stream(stream.device))) {
        follow(stream, end_of(legacy_stream(stream.device)));
    }
}

void enqueue(const Stream& stream, Work work) {
    if (!std::exchange(state().used, true)) {
        simulator::note("used");
    }
    if (work.kind == WorkKind::EventWait) {
        follow(stream, work.event->mark);
    } else if (work.kind == WorkKind::EventRecord) {
        *work.event = {work.event->device, work.event->timed, end_of(stream)};
    } else if (work.kind == WorkKind::Callback) {
        state().callbacks.submit(stream.queue, work.run, work.function);
    } else {
        state().scheduler.submit(stream.queue, {{}, std::move(work.run)});
    }
}

// The stream waits for a captured event: a fork if it was outside the capture, else a join.
void join_capture(Stream& stream, const CapturePoint& point) {
    require(!is_legacy(stream), Status::StreamCaptureImplicit);
    if (!stream.captured.active()) {
        stream.captured = point;
    } else if (stream.captured.capture == point.capture) {
        stream.captured.frontier.insert(point.frontier.begin(), point.frontier.end());
    } else {
        refuse_if_capturing(stream.captured, Status::StreamCaptureMerge);
    }
}

// In CUDA a wait for a blocking stream covers the legacy stream's earlier work. In HIP it does not.
void expect_host_wait(const Stream& stream) {
    refuse_if_capturing(stream.captured);
    if (is_legacy(stream) || !kIsHip) {
        follow_implicitly(stream);
    }
}

// Nothing runs unless the host makes it, so a polling loop would never end. Pending work answers
// "not ready" once, and runs at the next query.
Status poll(simulator::Mark mark, bool& refused) {
    refused = !refused && !reached(mark);
    const bool is_done = !refused && state().callbacks.run_without_blocking(mark);
    return is_done ? Status::Success : Status::NotReady;
}

// The marks are gathered first, because other threads can open and close streams during a wait.
template <class Choice> void finish_streams(Choice is_chosen) {
    std::vector<simulator::Mark> ends;
    for (const auto& stream : state().streams) {
        if (is_chosen(*stream)) {
            ends.push_back(end_of(*stream));
        }
    }
    for (const simulator::Mark& end : ends) {
        state().callbacks.wait(end);
    }
}

} // namespace

Stream& resolve(Stream* handle) {
    const auto number = reinterpret_cast<std::uintptr_t>(handle);
    if (number > kPerThreadHandle) {
        return created_stream(handle);
    }
    const int device = current_context().device;
    if (!means_per_thread(number)) {
        return legacy_stream(device);
    }
    Stream*& own = this_thread.streams[device];
    if (own == nullptr) {
        own = &state().open_stream(device);
    }
    return *own;
}

bool is_legacy(const Stream& stream) {
    return &stream == &legacy_stream(stream.device);
}

// HIP waits for the stream. CUDA does not, so there a callback stays held.
void destroy_stream(Stream* handle) {
    Stream& stream = created_stream(handle);
    if (stream.captured.active() && stream.captured.capture->origin == &stream) {
        stream.captured.capture->ended = true;
    }
    if (kIsHip) {
        state().callbacks.wait(end_of(stream));
    } else {
        state().callbacks.run_without_callbacks(end_of(stream));
    }
    stream.destroyed = true;
    stream.captured = {};
    auto& streams = state().streams;
    for (std::unique_ptr<Stream>& one : streams) {
        if (one->destroyed && one->queue->tasks.empty()) {
            state().scheduler.close_queue(one->queue);
            one.reset();
        }
    }
    streams.erase(std::remove(streams.begin(), streams.end(), nullptr), streams.end());
}

void submit(Stream& stream, Work work) {
    if (CapturePoint& point = stream.captured; point.active()) {
        require(!point.capture->invalidated, Status::StreamCaptureInvalidated);
        std::deque<Node>& nodes = point.capture->graph->nodes;
        nodes.push_back({std::move(work), std::exchange(point.frontier, {nodes.size()})});
    } else {
        follow_implicitly(stream);
        enqueue(stream, std::move(work));
    }
}

void record_event(Event* handle, Stream& stream, unsigned flags) {
    const std::shared_ptr<Event>& event = share(handle);
    require(flags <= kExternal);
    require(flags != kExternal || stream.captured.active(), Status::IllegalState);
    require(event->device == stream.device, Status::InvalidResourceHandle);
    if (stream.captured.active() && flags != kExternal) {
        event->captured = stream.captured;
    } else {
        submit(stream, {WorkKind::EventRecord, nullptr, event});
    }
}

void wait_for_event(Stream& stream, Event* handle, unsigned flags) {
    const std::shared_ptr<Event>& event = share(handle);
    require(flags <= kExternal);
    if (flags == kExternal || (!event->captured.active() && !stream.captured.active())) {
        submit(stream, {WorkKind::EventWait, nullptr, event});
    } else if (event->captured.active()) {
        join_capture(stream, event->captured);
    } else if (event->mark.queue != nullptr) {
        refuse_if_capturing(stream.captured, Status::StreamCaptureIsolation);
    }
}

void launch_graph(Executable& executable, Stream& stream) {
    refuse_if_capturing(stream.captured);
    follow_implicitly(stream);
    follow(stream, executable.last_launch);
    enqueue(stream, {WorkKind::Kernel});
    for (const Node& node : executable.graph.nodes) {
        if (node.work.kind != WorkKind::Kernel) {
            enqueue(stream, node.work);
        }
    }
    executable.last_launch = end_of(stream);
}

void refuse_if_capturing(const CapturePoint& point, Status status) {
    if (point.active()) {
        point.capture->invalidated = true;
        throw Failure{status};
    }
}

void synchronize_stream(Stream& stream) {
    stream.refused_query = false;
    expect_host_wait(stream);
    if (!is_idle(stream)) {
        state().callbacks.wait(end_of(stream));
    }
}

void synchronize_event(Event& event) {
    refuse_if_capturing(event.captured, Status::CapturedEvent);
    state().callbacks.wait(event.mark);
}

Status query_stream(Stream& stream) {
    expect_host_wait(stream);
    return poll(end_of(stream), stream.refused_query);
}

Status query_event(Event& event) {
    refuse_if_capturing(event.captured, Status::CapturedEvent);
    return poll(event.mark, event.refused_query);
}

void finish_everything() {
    finish_streams([](const Stream&) { return true; });
}

void finish_device(int device) {
    finish_streams([&](const Stream& stream) {
        if (stream.device == device) {
            refuse_if_capturing(stream.captured);
        }
        return stream.device == device;
    });
}

void synchronize_device(int device) {
    finish_device(device);
    state().memory.release_pool(device);
}

} // namespace hazard::standin
