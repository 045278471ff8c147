#include "sim/runtime/core/streams.h"

#include <algorithm>

#include "sim/ggml/notes.h"
#include "sim/runtime/core/capture.h"

namespace hazard::standin {

Streams::Streams(int devices, bool hip, std::recursive_mutex& mutex, simulator::Schedule schedule,
                 std::uint64_t seed)
    : hip_(hip), scheduler_(schedule, seed), callbacks_(scheduler_, mutex) {
    for (int device = 0; device < devices; ++device) {
        open(device, true);
    }
}

Stream& Streams::open(int device, bool blocking, int priority) {
    Stream stream{device, blocking, priority, scheduler_.open_stream()};
    return *streams_.emplace_back(std::make_unique<Stream>(std::move(stream)));
}

// HIP waits for the stream. CUDA does not, so there a callback stays held.
void Streams::close(Stream& stream) {
    if (stream.captured.active() && stream.captured.capture->origin == &stream) {
        stream.captured.capture->ended = true;
    }
    const simulator::Mark end = scheduler_.end_of(stream.tasks);
    if (hip_) {
        callbacks_.wait(end);
    } else {
        callbacks_.run_without_callbacks(end);
    }
    stream.destroyed = true;
    stream.captured = {};
    remove_destroyed();
}

void Streams::remove_destroyed() {
    for (std::unique_ptr<Stream>& stream : streams_) {
        if (stream->destroyed && stream->tasks->tasks.empty()) {
            scheduler_.close_stream(stream->tasks);
            stream.reset();
        }
    }
    streams_.erase(std::remove(streams_.begin(), streams_.end(), nullptr), streams_.end());
}

Stream& Streams::named(Handle handle) const {
    const auto found = std::find_if(streams_.begin(), streams_.end(),
                                    [&](const auto& one) { return one.get() == handle; });
    require(found != streams_.end() && !(*found)->destroyed, Status::InvalidResourceHandle);
    return **found;
}

void Streams::submit(Stream& stream, Work work) {
    if (stream.captured.active()) {
        add_node(stream, std::move(work));
    } else {
        follow_implicitly(stream);
        enqueue(stream, work);
    }
}

void Streams::record(Stream& stream, const std::shared_ptr<Event>& event, bool external) {
    require(event->device == stream.device, Status::InvalidResourceHandle);
    if (stream.captured.active() && !external) {
        event->captured = stream.captured;
    } else {
        submit(stream, {WorkKind::EventRecord, nullptr, event});
    }
}

void Streams::wait(Stream& stream, const std::shared_ptr<Event>& event, bool external) {
    if (event->captured.active() && !external) {
        require(!is_legacy(stream), Status::StreamCaptureImplicit);
        join_capture(stream, event->captured);
    } else if (stream.captured.active() && !external) {
        if (event->mark.stream != nullptr) {
            refuse_if_capturing(stream.captured, Status::StreamCaptureIsolation);
        }
    } else {
        submit(stream, {WorkKind::EventWait, nullptr, event});
    }
}

void Streams::launch(Stream& stream, Executable& executable) {
    refuse_if_capturing(stream.captured, Status::StreamCaptureUnsupported);
    follow_implicitly(stream);
    follow(stream, executable.last_launch);
    enqueue(stream, {WorkKind::Kernel});
    for (const Node& node : executable.graph.nodes) {
        if (node.work.kind != WorkKind::Kernel) {
            enqueue(stream, node.work);
        }
    }
    executable.last_launch = scheduler_.end_of(stream.tasks);
}

void Streams::synchronize(Stream& stream) {
    stream.refused_query = false;
    callbacks_.wait(end_for_host(stream));
}

void Streams::synchronize(Event& event) {
    refuse_if_capturing(event.captured, Status::CapturedEvent);
    callbacks_.wait(event.mark);
}

void Streams::synchronize_device(int device) {
    std::vector<simulator::Mark> ends;
    for (const auto& stream : streams_) {
        if (stream->device == device) {
            refuse_if_capturing(stream->captured, Status::StreamCaptureUnsupported);
            ends.push_back(scheduler_.end_of(stream->tasks));
        }
    }
    wait_for_each(ends);
}

void Streams::finish_everything() {
    std::vector<simulator::Mark> ends;
    for (const auto& stream : streams_) {
        ends.push_back(scheduler_.end_of(stream->tasks));
    }
    wait_for_each(ends);
}

// The marks are gathered first, because other threads can open and close streams during a wait.
void Streams::wait_for_each(const std::vector<simulator::Mark>& marks) {
    for (const simulator::Mark& mark : marks) {
        callbacks_.wait(mark);
    }
}

Status Streams::query(Stream& stream) {
    return poll(end_for_host(stream), stream.refused_query);
}

Status Streams::query(Event& event) {
    refuse_if_capturing(event.captured, Status::CapturedEvent);
    return poll(event.mark, event.refused_query);
}

void Streams::follow(const Stream& stream, const simulator::Mark& mark) {
    if (!reached(mark) && mark.stream != stream.tasks) {
        scheduler_.submit(stream.tasks, {mark, nullptr});
    }
}

// The legacy stream and the device's blocking streams wait for each other.
void Streams::follow_implicitly(const Stream& stream) {
    if (is_legacy(stream)) {
        for (const auto& other : streams_) {
            if (other->device == stream.device && other->blocking) {
                refuse_if_capturing(other->captured, Status::StreamCaptureImplicit);
                follow(stream, scheduler_.end_of(other->tasks));
            }
        }
    } else if (stream.blocking) {
        follow(stream, scheduler_.end_of(legacy(stream.device).tasks));
    }
}

void Streams::enqueue(const Stream& stream, const Work& work) {
    if (!used_) {
        used_ = true;
        simulator::note("used");
    }
    if (work.kind == WorkKind::EventWait) {
        follow(stream, work.event->mark);
    } else if (work.kind == WorkKind::EventRecord) {
        *work.event = {work.event->device, work.event->timed, scheduler_.end_of(stream.tasks)};
    } else if (work.kind == WorkKind::Callback) {
        callbacks_.submit(stream.tasks, work);
    } else {
        scheduler_.submit(stream.tasks, {{}, work.run});
    }
}

// In CUDA a wait for a blocking stream covers the legacy stream's earlier work. In HIP it does not.
simulator::Mark Streams::end_for_host(Stream& stream) {
    refuse_if_capturing(stream.captured, Status::StreamCaptureUnsupported);
    if (is_legacy(stream) || !hip_) {
        follow_implicitly(stream);
    }
    return scheduler_.end_of(stream.tasks);
}

// Nothing runs unless the host makes it, so a polling loop would never end. Pending work answers
// "not ready" once, and runs at the next query.
Status Streams::poll(simulator::Mark mark, bool& refused) {
    refused = !refused && !reached(mark);
    return !refused && callbacks_.run_without_blocking(mark) ? Status::Success : Status::NotReady;
}

} // namespace hazard::standin
