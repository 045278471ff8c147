#include "recorder/ggml/call_scope.h"

#include <algorithm>

#include "recorder/core/entry.h"

namespace hazard {
namespace {

thread_local GgmlCallScope* current_scope = nullptr;

template <class Items, class Item> bool contains(const Items& items, Item item) {
    return std::find(items.begin(), items.end(), item) != items.end();
}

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
    outer_ = current_scope;
    current_scope = this;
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
        landings_.clear();
    }
}

void GgmlCallScope::record_on_stream(Recorder& recorder, Queue& stream, const Origin& origin) {
    notice_waits();
    if (!work_->touches_memory()) {
        return;
    }
    for (Landing& landing : landings_) {
        if (landing.stream == stream.id) {
            landing.stage = landing.stage == Stage::Landed ? Stage::Landed : Stage::HasLateSteps;
            return;
        }
    }
    landings_.push_back({stream.id, origin, Stage::Landed});
    Queue* backend = work_->queue;
    if (backend != nullptr && backend->stream == 0) {
        backend->stream = stream.id;
    }
    claimed_ = true;
    commit_part(recorder, stream, origin);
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
    return contains(seen_handles_, handle) &&
           unlocked_recorder().possible_waits.load(std::memory_order_relaxed) == possible_waits_;
}

void GgmlCallScope::note_seen(Word handle) {
    notice_waits();
    seen_handles_.push_back(handle);
}

void GgmlCallScope::note_wait(const Queue& stream) {
    if (work_->operation == Operation::Synchronize) {
        work_->queue->stream = stream.id;
    }
}

void GgmlCallScope::note_record(const Queue& stream) {
    seen_handles_.clear();
    for (Landing& landing : landings_) {
        if (landing.stream == stream.id) {
            landing.stage = Stage::Recorded;
        }
    }
}

bool GgmlCallScope::has_late_steps() const {
    return std::any_of(landings_.begin(), landings_.end(),
                       [](const Landing& landing) { return landing.stage == Stage::HasLateSteps; });
}

void GgmlCallScope::record_late_steps(Recorder& recorder) {
    notice_waits();
    for (const Landing& landing : landings_) {
        Queue* stream = recorder.queues.find(landing.stream);
        if (landing.stage == Stage::HasLateSteps && stream != nullptr) {
            commit_part(recorder, *stream, landing.origin);
        }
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
