#include "recorder/core/recorder.h"

#include "generated/backend_rules.h"
#include "recorder/host/guards/placement.h"
#include "recorder/support/thread_ids.h"

namespace hazard {
namespace {

constexpr std::size_t kClosedQueuesPerRemoval = 32;

bool touches_host_memory(const Work& work) {
    return std::any_of(work.accesses.begin(), work.accesses.end(),
                       [](const Access& access) { return access.place.host_address != nullptr; });
}

// Whether the call cannot be one in which a backend waits unasked. A store must be reported ahead
// of any call that may order it, but rereading every watch at every call would be slow.
bool never_waits(const Work& work) {
    if (work.progress != Progress::Pending) {
        return false;
    }
    if (work.queue == nullptr) {
        const bool plain = work.buffer != nullptr && work.buffer->is_plain;
        return work.operation == Operation::HostGraph ||
               (plain && work.operation != Operation::BufferFree);
    }
    return std::none_of(work.accesses.begin(), work.accesses.end(), is_pageable);
}

bool may_wait(Operation operation) {
    return enters_wait(operation) || operation == Operation::BufferFree ||
           operation == Operation::BufferFreeAsync || operation == Operation::QueueFree;
}

} // namespace

void Recorder::close_queue(QueueId queue) {
    closed_queues_.push_back(queue);
    if (++closed_since_removal_ == kClosedQueuesPerRemoval) {
        remove_closed_queues();
    }
}

void Recorder::remove_closed_queues() {
    const auto is_needed = [&](QueueId id) {
        const Queue* queue = queues.find(id);
        return watch.involves(id) || freeable_memory.involves(id) ||
               (queue != nullptr && graphs.is_capturing(*queue));
    };
    const auto done = std::partition(closed_queues_.begin(), closed_queues_.end(), is_needed);
    std::for_each(done, closed_queues_.end(), [&](QueueId id) { queues.remove(id); });
    closed_queues_.erase(done, closed_queues_.end());
    closed_since_removal_ = 0;
    const auto is_gone = [&](QueueId id) { return queues.find(id) == nullptr; };
    queues.forget_in_clocks(is_gone);
    waited_for_.forget_queues(is_gone);
}

void Recorder::define_all() {
    for (const QueueId queue : streams.remove_those_of_ended_threads()) {
        closed_queues_.push_back(queue);
    }
    remove_closed_queues();
    spool.append(RecordType::Process, packed(SpooledProcess{executable_path()}));
    stacks_.forget();
    footprints_.forget();
    calls_.clear();
    buffers.define_all();
    queues.define_all();
}

// Only the holder of the lock writes it, so it needs no atomic addition.
void Recorder::count_possible_wait() {
    possible_waits.store(possible_waits.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
}

bool Recorder::needs_implicit_order() const {
    return guards::watches_reads || !watch.callbacks.is_empty();
}

EventNumber Recorder::write(EventRecord& event) {
    experiments_.before_event(event.operation);
    event.number = ++last_event_;
    event.time = time_.now();
    event.thread = thread_id();
    callbacks.note_progress(event.time);
    if (may_wait(event.operation)) {
        count_possible_wait();
    }
    spool.append(event);
    return event.number;
}

CallId Recorder::intern_call(const Origin& origin) {
    const CallId known = calls_.find(origin);
    return known != 0 ? known : define_call(origin);
}

// Within a segment, a call's id is its place in the order of definition.
[[gnu::cold]] CallId Recorder::define_call(const Origin& origin) {
    const CallId id = calls_.insert(origin, static_cast<CallId>(calls_.size() + 1));
    spool.append(RecordType::Call, packed(SpooledCall{id, origin.function->layer, origin.operation,
                                                      origin.function->name}));
    stacks_.list_new_modules();
    return id;
}

EventNumber Recorder::note(EventRecord event, const Origin& origin) {
    event.stack = stacks_.current();
    event.call = origin.function != nullptr ? intern_call(origin) : 0;
    return write(event);
}

FootprintId Recorder::intern_footprint(const Work& work) {
    if (work.graph != nullptr) {
        return footprints_.intern(work.graph->packed);
    }
    if (work.launch != nullptr && work.launch->has_pointers(work.accesses.size())) {
        return footprints_.intern(work.accesses, *work.launch, work.queue->device,
                                  work.operation == Operation::GraphStep);
    }
    return footprints_.intern(work.accesses);
}

void Recorder::note_step(const Work& step, const RuntimeFunction& function,
                         const SavedStack* stack) {
    EventRecord event = ordering_event(step.operation, step.queue, nullptr);
    event.footprint = intern_footprint(step);
    event.stack = stack != nullptr ? stacks_.intern(*stack) : stacks_.current();
    event.call = intern_call({&function, step.operation});
    write(event);
}

void Recorder::note_gone(const Accesses& accesses, const SavedStack& ender,
                         const RuntimeFunction& launch) {
    EventRecord event;
    event.operation = Operation::MemoryGone;
    event.footprint = footprints_.intern(accesses);
    event.stack = stacks_.intern(ender);
    event.call = intern_call({&launch, Operation::MemoryGone});
    write(event);
}

void Recorder::record_gpu_event(const Queue* queue, GpuEvent& event, const Origin& origin) {
    event.clock = queue != nullptr ? queue->clock : Clock{};
    if (needs_implicit_order() && queue != nullptr) {
        event.clock.join(queues.implicit_order(*queue));
    }
    note(ordering_event(Operation::EventRecord, queue, &event), origin);
}

void Recorder::wait_for_gpu_event(Queue& queue, const GpuEvent& event, const Origin& origin) {
    if (experiments_.ignores_wait(Operation::EventWait)) {
        note(ordering_event(Operation::EventWaitIgnored, &queue, &event), origin);
        return;
    }
    queue.clock.join(event.clock);
    note(ordering_event(Operation::EventWait, &queue, &event), origin);
}

template <class Selector> void Recorder::notice_stores_in(Selector selected) {
    if (watch.is_empty()) {
        return;
    }
    const HostStores stores = watch.compare(selected, last_event_);
    for (const HostStores::Writer& writer : stores.writers) {
        EventRecord event;
        event.operation = Operation::HostStore;
        event.related = stores.unchanged_at;
        event.footprint = footprints_.intern(writer.accesses);
        event.stack = writer.stack != nullptr ? stacks_.intern(*writer.stack) : 0;
        write(event);
    }
}

bool Recorder::is_on_runtime(const Work& work) const {
    if (work.queue != nullptr) {
        return is_on_runtime(*work.queue);
    }
    return work.buffer != nullptr && work.buffer->memory == Memory::Device &&
           is_on_runtime(*work.buffer);
}

void Recorder::notice_stores() {
    notice_stores_in([](const Watch&) { return true; });
}

void Recorder::note_host_access(Operation operation, Accesses accesses) {
    if (!accesses.empty()) {
        const Work work{operation, nullptr, std::move(accesses)};
        prepare(work);
        commit(work, kGgmlCall);
    }
}

void Recorder::prepare(const Work& work) {
    if (!watch.is_empty()) {
        const bool touched_only = work.operation != Operation::GraphLaunch && never_waits(work);
        notice_stores_in([&](const Watch& one) {
            const auto overlaps = [&](const Access& access) {
                return access.place.range.overlaps(one.place.range);
            };
            return !touched_only ||
                   std::any_of(work.accesses.begin(), work.accesses.end(), overlaps);
        });
        if (work.launch != nullptr) {
            watch.exclude_written_by_kernel(work.accesses);
        } else {
            watch.exclude_written(work.accesses);
        }
    }
    if (guards::enabled) {
        guards::lift_for(work.accesses);
    }
    if (work.operation == Operation::GraphLaunch) {
        spool.flush_if_durable();
    }
}

// Experts are uploaded in as many calls as the prompt's choice of them has gaps. Each is recorded
// as the whole tensor, so a run of them says no more about order than its first does.
EventNumber Recorder::note_work(const Work& work, const EventRecord& event, const Origin& origin) {
    if (work.operation != Operation::TensorSetAsync ||
        std::none_of(work.accesses.begin(), work.accesses.end(), is_widened)) {
        return note(event, origin);
    }
    const bool continues = widened_upload_.number == last_event_ &&
                           widened_upload_.queue == event.queue &&
                           widened_upload_.footprint == event.footprint;
    if (continues) {
        experiments_.before_unrecorded_submission();
    } else {
        widened_upload_ = event;
        widened_upload_.number = note(event, origin);
    }
    return last_event_;
}

EventNumber Recorder::commit(const Work& work, const Origin& origin) {
    if (callbacks.is_undecided() && work.progress == Progress::Done && work.queue != nullptr) {
        callbacks.note_wait(work.queue->clock);
        callbacks.note_wait(queues.implicit_order(*work.queue));
    }
    EventRecord event = ordering_event(work.operation, work.queue, nullptr);
    event.form = work.form;
    event.source_queue = work.source_queue != nullptr ? work.source_queue->id : 0;
    event.buffer = work.buffer != nullptr ? work.buffer->id : 0;
    event.related = work.first_part;
    event.gpu_event = work.gpu_event;
    event.footprint = intern_footprint(work);
    if (!work.rows.empty()) {
        packed_rows_.clear();
        for (const RowGroupsRecord& groups : work.rows) {
            pack(packed_rows_, groups);
        }
        spool.append(RecordType::Rows, packed_rows_);
    }
    const EventNumber number = note_work(work, event, origin);
    if (work.graph != nullptr) {
        indices.update(work.graph->written);
    } else {
        indices.update(work.accesses, work.uploads);
    }
    if (work.queue != nullptr) {
        experiments_.after_submission(work.operation, *work.queue);
        follow_on_queue(work, number);
    }
    return number;
}

// Advances the clocks, and watches the host memory that the work uses.
void Recorder::follow_on_queue(const Work& work, EventNumber number) {
    const bool runs_on_source =
        work.source_queue != nullptr && !rules_of(work.queue->backend).copies_on_destination;
    Queue& runner = runs_on_source ? *work.source_queue : *work.queue;
    if (needs_implicit_order()) {
        runner.clock.join(queues.implicit_order(runner));
    }
    runner.clock.advance({runner.id, number});
    if (&runner != work.queue) {
        work.queue->clock.join(runner.clock);
    }
    if (guards::watches_reads && work.progress != Progress::Done) {
        guards::place(runner, number, work.accesses, work.progress != Progress::Pending, buffers,
                      spool);
    }
    if (work.progress == Progress::Pending && touches_host_memory(work)) {
        watch.callbacks.note_reader({runner.id, number}, runner.clock);
        watch.begin({runner.id, number}, work.accesses);
        if (guards::only_finds_stacks()) {
            guards::place_for_stacks(runner, number, work.accesses, buffers);
        }
        if (work.operation != Operation::GraphLaunch) {
            freeable_memory.add({runner.id, number}, work.accesses);
        }
    } else if (work.progress == Progress::Done) {
        count_possible_wait();
        retire(runner.clock);
    }
}

void Recorder::retire(const Clock& clock) {
    waited_for_.join(clock);
    watch.retire(clock);
    freeable_memory.retire(clock);
    if (guards::enabled) {
        guards::retire(clock);
    }
}

Wait Recorder::enter_wait(const EventRecord& event, const Clock& clock, const Origin& origin,
                          EventNumber own_work) {
    // These clocks lack a runtime's implicit edges and the ignored waits, so with either a wait may
    // cover any watch.
    const bool may_cover_any = origin.function != nullptr || experiments_.ignores_any_wait();
    // What that work reads was hashed a moment ago, and is again as the wait ends.
    notice_stores_in([&](const Watch& one) {
        return clock.covers(one.first_work()) ? one.first_reader != own_work : may_cover_any;
    });
    return {note(event, origin), event.queue, clock, experiments_.ignores_wait(event.operation)};
}

void Recorder::leave_wait(const Wait& wait, bool succeeded) {
    if (succeeded) {
        if (callbacks.is_undecided()) {
            callbacks.note_wait(wait.clock);
        }
        notice_stores_in([&](const Watch& one) { return wait.clock.covers(one.first_work()); });
        if (!wait.is_ignored) {
            retire(wait.clock);
        }
    }
    const Operation ending = wait.is_ignored ? Operation::WaitIgnored : Operation::WaitEnd;
    EventRecord event;
    event.operation = succeeded ? ending : Operation::WaitFailed;
    event.queue = wait.queue;
    event.related = wait.entry;
    write(event);
}

// Memory that no buffer owns is left out: by now the stack frames that held it have been reused.
void Recorder::finish() {
    const guards::Pause pause;
    guards::remove_all();
    callbacks.note_progress(monotonic_time());
    watch.distrust_buffers();
    notice_stores_in(
        [](const Watch& one) { return one.place.range.allocation != kPageableMemory; });
    watch.expect_unmapping();
}

void Recorder::restart_in_child() {
    forget_thread_id();
    last_event_ = 0;
    widened_upload_ = {};
    queues.forget_in_clocks([](QueueId) { return true; });
    waited_for_.clear();
    spool.restart_in_child();
    watch.forget_all();
    freeable_memory.forget_all();
    callbacks.forget_all();
    guards::restart_in_child();
}

} // namespace hazard
