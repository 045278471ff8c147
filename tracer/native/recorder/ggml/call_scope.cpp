#include "recorder/ggml/call_scope.h"

#include <algorithm>

#include "recorder/core/entry.h"
#include "recorder/ggml/accesses.h"

namespace hazard {
namespace {

thread_local GgmlCallScope* current_scope = nullptr;

} // namespace

Queue* working_queue(Recorder& recorder, Queue& backend) {
    if (!recorder.buffers.is_on_runtime(backend.backend)) {
        return &backend;
    }
    Queue* stream = recorder.queues.find(backend.stream);
    if (stream == nullptr) {
        recorder.spool.gap(gaps::kLost,
                           backend.name + " was given work that reached no recorded stream");
    }
    return stream;
}

GgmlCallScope::~GgmlCallScope() {
    if (work_ != nullptr) {
        current_scope = outer_;
    }
}

GgmlCallScope* GgmlCallScope::current() {
    return current_scope;
}

void GgmlCallScope::attach(Work& work) {
    work_ = &work;
    outer_ = std::exchange(current_scope, this);
    checks_steps_ = work.operation == Operation::GraphLaunch && work.queue != nullptr &&
                    work.queue->uses_several_streams;
}

void GgmlCallScope::note_several_streams() {
    if (work_->operation == Operation::GraphLaunch) {
        has_several_streams_ = work_->queue->uses_several_streams = true;
        checks_steps_ = !has_waited_;
    }
}

void GgmlCallScope::note_second_stream(Recorder& recorder, const Queue& stream) {
    note_several_streams();
    if (checks_steps_ && unchecked_steps_.queue != 0 && !stream.clock.covers(unchecked_steps_)) {
        recorder.spool.gap(gaps::kGraphs, "inside a ggml graph, " + stream.name +
                                              " began work without waiting for the first stream, "
                                              "whose steps so far were not recorded");
    }
}

// A replay may have put its own footprint on a stream already. One that differs must follow it.
void GgmlCallScope::read_graph(Recorder& recorder) {
    const std::shared_ptr<GraphFootprint> replayed = work_->graph;
    add_graph(recorder, *work_, std::exchange(unread_graph_, nullptr));
    if (work_->graph != replayed) {
        seen_handles_.clear();
        streams_.clear();
        recorder.prepare(*work_);
    }
}

void GgmlCallScope::expect_replay(Recorder& recorder, Executable& executable) {
    if (work_->operation != Operation::GraphLaunch) {
        return;
    }
    has_several_streams_ |= !executable.branches.empty();
    std::shared_ptr<GraphFootprint>& known = executable.ggml_footprint;
    const bool is_first_step = has_unread_graph() && work_->graph == nullptr;
    if (is_first_step && known != nullptr && recorder.graphs.is_as_captured(executable) &&
        buffers_are_unchanged(recorder, *known)) {
        add_footprint(recorder, *work_, known);
        recorder.prepare(*work_);
        return;
    }
    if (has_unread_graph()) {
        read_graph(recorder);
    }
    known = work_->graph;
    work_->queue->replays_graphs = true;
}

bool GgmlCallScope::is_transfer() const {
    return work_->operation != Operation::GraphLaunch && work_->operation != Operation::AllReduce &&
           work_->operation != Operation::Synchronize;
}

// A tensor that is split over devices lies in memory that ggml does not show, so there the name
// goes by the direction alone.
std::string_view GgmlCallScope::name_for(const Access& access) const {
    std::string_view name = "";
    for (const Access& meant : work_->accesses) {
        if (meant.mode == access.mode && meant.place.range.overlaps(access.place.range)) {
            return meant.tensor;
        }
        if (meant.mode == access.mode && work_->form != Form::Batch) {
            name = meant.tensor;
        }
    }
    return name;
}

void GgmlCallScope::label(Work& transfer) {
    claimed_ = true;
    transfer.operation = work_->operation;
    transfer.form = work_->form;
    transfer.buffer = work_->buffer;
    transfer.uploads = work_->uploads;
    for (Access& access : transfer.accesses) {
        access.tensor = name_for(access);
    }
    // Which parts of the weights are read depends on the prompt. ggml's ranges are widened to
    // hide that, so they stand in for the runtime's.
    if (std::any_of(work_->accesses.begin(), work_->accesses.end(), is_widened)) {
        transfer.accesses = work_->accesses;
    }
}

// Whatever the host has waited for, on any thread, the steps that follow are pending again.
void GgmlCallScope::notice_waits() {
    const std::uint32_t count = unlocked_recorder().possible_waits.load(std::memory_order_relaxed);
    if (std::exchange(possible_waits_, count) != count) {
        seen_handles_.clear();
        streams_.clear();
    }
}

GgmlCallScope::UsedStream* GgmlCallScope::find_used(const Queue& stream) {
    UsedStream* used = std::find_if(streams_.begin(), streams_.end(),
                                    [&](const UsedStream& one) { return one.id == stream.id; });
    return used != streams_.end() ? used : nullptr;
}

void GgmlCallScope::record_on_stream(Recorder& recorder, Queue& stream, const Origin& origin) {
    notice_waits();
    if (!work_->touches_memory()) {
        return;
    }
    if (UsedStream* used = find_used(stream)) {
        used->stage = used->stage == Stage::Recorded ? Stage::Recorded : Stage::HasLateSteps;
        return;
    }
    streams_.push_back({stream.id, origin, Stage::Recorded});
    if (streams_.size() > 1) {
        note_second_stream(recorder, stream);
    }
    Queue* backend = work_->queue;
    if (backend != nullptr && backend->stream == 0) {
        backend->stream = stream.id;
    }
    claimed_ = true;
    commit_part(recorder, stream, origin);
    if (!checks_steps_ && !has_waited_ && work_->operation == Operation::GraphLaunch) {
        unchecked_steps_ = {streams_[0].id, work_->first_part};
    }
}

void GgmlCallScope::commit_part(Recorder& recorder, Queue& stream, const Origin& origin) {
    Work part = *work_;
    part.queue = &stream;
    part.source_queue = nullptr;
    recorder.prepare(part);
    const EventNumber number = recorder.commit(part, origin);
    if (work_->first_part == 0) {
        work_->first_part = number;
    }
}

bool GgmlCallScope::has_seen(Word handle) const {
    return std::find(seen_handles_.begin(), seen_handles_.end(), handle) != seen_handles_.end() &&
           unlocked_recorder().possible_waits.load(std::memory_order_relaxed) == possible_waits_;
}

void GgmlCallScope::note_seen(Word handle) {
    notice_waits();
    seen_handles_.push_back(handle);
}

void GgmlCallScope::note_wait(const Queue& stream) {
    has_waited_ = true;
    checks_steps_ = false;
    if (work_->operation == Operation::Synchronize) {
        work_->queue->stream = stream.id;
    }
}

void GgmlCallScope::note_record(const Queue& stream) {
    note_several_streams();
    seen_handles_.clear();
    if (UsedStream* used = find_used(stream)) {
        used->stage = Stage::EventFollowed;
    }
}

void GgmlCallScope::finish() {
    if ((checks_steps_ || has_waited_) && !has_several_streams_ &&
        work_->operation == Operation::GraphLaunch) {
        work_->queue->uses_several_streams = false;
    }
    if (has_unread_graph() && !claimed_) {
        with_recorder([&](Recorder& recorder) { read_graph(recorder); });
    }
    const auto is_late = [](const UsedStream& used) { return used.stage == Stage::HasLateSteps; };
    if (work_ != nullptr && !claimed_ && work_->touches_memory()) {
        with_recorder([&](Recorder& recorder) { commit_unclaimed(recorder); });
    } else if (std::any_of(streams_.begin(), streams_.end(), is_late)) {
        with_recorder([&](Recorder& recorder) {
            notice_waits();
            for (const UsedStream& used : streams_) {
                if (Queue* stream = is_late(used) ? recorder.queues.find(used.id) : nullptr) {
                    commit_part(recorder, *stream, used.origin);
                }
            }
        });
    }
}

// The backend did the work by calls that are not hooked, or on another thread.
void GgmlCallScope::commit_unclaimed(Recorder& recorder) {
    Work work = *work_;
    for (Queue** queue : {&work.queue, &work.source_queue}) {
        if (*queue != nullptr && (*queue = working_queue(recorder, **queue)) == nullptr) {
            return;
        }
    }
    recorder.commit(work, kGgmlCall);
}

} // namespace hazard
