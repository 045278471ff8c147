#include "standin/core/streams.h"

#include <algorithm>

#include "simulator/notes.h"
#include "standin/core/capture.h"

namespace hazard::standin {
namespace {

bool reached(const simulator::Mark& mark) {
    return mark.stream == nullptr || mark.stream->finished >= mark.count;
}

} // namespace

Streams::Streams(int devices, simulator::Schedule schedule, std::uint64_t seed)
    : scheduler_(schedule, seed) {
    for (int device = 0; device < devices; ++device) {
        open(device, true);
    }
}

Stream& Streams::open(int device, bool blocking, int priority) {
    Stream stream{device, blocking, priority, scheduler_.open_stream()};
    return *streams_.emplace_back(std::make_unique<Stream>(std::move(stream)));
}

void Streams::close(Stream& stream) {
    if (stream.captured.active() && stream.captured.capture->origin == &stream) {
        stream.captured.capture->ended = true;
    }
    scheduler_.close_stream(stream.tasks);
    streams_.erase(std::find_if(streams_.begin(), streams_.end(),
                                [&](const auto& one) { return one.get() == &stream; }));
}

Stream& Streams::named(Handle handle) const {
    const auto found = std::find_if(streams_.begin(), streams_.end(),
                                    [&](const auto& one) { return one.get() == handle; });
    require(found != streams_.end(), Status::InvalidResourceHandle);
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
    scheduler_.wait(end_for_host(stream));
    stream.refused_query = false;
}

void Streams::synchronize(Event& event) {
    refuse_if_capturing(event.captured, Status::CapturedEvent);
    scheduler_.wait(event.mark);
}

void Streams::synchronize_device(int device) {
    for (const auto& stream : streams_) {
        if (stream->device == device) {
            refuse_if_capturing(stream->captured, Status::StreamCaptureUnsupported);
            scheduler_.wait(scheduler_.end_of(stream->tasks));
        }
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
    } else {
        scheduler_.submit(stream.tasks, {{}, work.run});
    }
}

simulator::Mark Streams::end_for_host(Stream& stream) {
    refuse_if_capturing(stream.captured, Status::StreamCaptureUnsupported);
    if (is_legacy(stream)) {
        follow_implicitly(stream);
    }
    return scheduler_.end_of(stream.tasks);
}

// Nothing runs unless the host makes it, so a polling loop would never end. Pending work answers
// "not ready" once, and runs at the next query.
Status Streams::poll(const simulator::Mark& mark, bool& refused) {
    refused = !refused && !reached(mark);
    if (refused) {
        return Status::NotReady;
    }
    scheduler_.wait(mark);
    return Status::Success;
}

} // namespace hazard::standin
