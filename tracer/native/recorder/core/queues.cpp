#include "recorder/core/queues.h"

#include <algorithm>

#include "recorder/core/buffers.h"

namespace hazard {

EventRecord ordering_event(Operation operation, const Queue* queue, const GpuEvent* gpu_event) {
    EventRecord event;
    event.operation = operation;
    event.queue = queue != nullptr ? queue->id : 0;
    event.gpu_event = gpu_event != nullptr ? gpu_event->id : 0;
    return event;
}

Queue& QueueTable::add(Queue queue) {
    queue.id = ++last_queue_;
    define(queue);
    return queues_[queue.id] = std::move(queue);
}

Queue* QueueTable::find(QueueId id) {
    const auto entry = queues_.find(id);
    return entry != queues_.end() ? &entry->second : nullptr;
}

Queue& QueueTable::add(ggml::Backend* backend) {
    ggml::Device* device = api_.backend_device(backend);
    const std::string name = text_or_empty(api_.backend_name(backend));
    const std::string device_name =
        device != nullptr ? text_or_empty(api_.device_name(device)) : name;
    Queue described{0, name, backend_of(api_, device), device_name};
    described.handle = to_word(backend);
    described.is_integrated =
        device != nullptr && api_.device_type(device) == ggml::DeviceType::IntegratedGpu;
    described.ggml_version = api_.version != nullptr ? text_or_empty(api_.version()) : "";
    Queue& queue = add(described);
    backends_[backend] = queue.id;
    return queue;
}

void QueueTable::remove(ggml::Backend* backend) {
    if (const Queue* queue = find(backend)) {
        remove(QueueId{queue->id});
        backends_.erase(backend);
    }
}

Queue* QueueTable::find(ggml::Backend* backend) {
    const auto entry = backends_.find(backend);
    return entry != backends_.end() ? find(entry->second) : nullptr;
}

Clock QueueTable::clock_of_legacy_stream(const Queue& member) const {
    for (const auto& [id, queue] : queues_) {
        if (queue.kind == QueueKind::Legacy && queue.device == member.device) {
            return queue.clock;
        }
    }
    return {};
}

Clock QueueTable::clock_of_device(const Queue& member, bool blocking_only) const {
    Clock clock;
    for (const auto& [id, queue] : queues_) {
        const bool blocks = queue.kind != QueueKind::NonBlocking && queue.kind != QueueKind::Branch;
        if (queue.backend == member.backend && queue.device == member.device &&
            (blocks || !blocking_only)) {
            clock.join(queue.clock);
        }
    }
    return clock;
}

Clock QueueTable::implicit_order(const Queue& queue) const {
    if (queue.kind == QueueKind::Legacy) {
        return clock_of_device(queue, true);
    }
    const bool is_blocking =
        queue.kind == QueueKind::Blocking || queue.kind == QueueKind::PerThread;
    return is_blocking ? clock_of_legacy_stream(queue) : Clock{};
}

GpuEvent& QueueTable::gpu_event(const void* handle) {
    GpuEvent& known = gpu_events_[handle];
    if (known.id == 0) {
        known.id = new_gpu_event_id();
    }
    return known;
}

void QueueTable::define(const Queue& queue) {
    const SpooledQueue record{queue.id,     queue.kind,          queue.name,        queue.backend,
                              queue.device, queue.is_integrated, queue.ggml_version};
    spool_.append(RecordType::Queue, packed(record));
}

void QueueTable::prune_clocks() {
    const auto is_gone = [&](QueueId id) { return queues_.count(id) == 0; };
    for (auto& [id, queue] : queues_) {
        queue.clock.forget_queues(is_gone);
    }
    for (auto& [handle, event] : gpu_events_) {
        event.clock.forget_queues(is_gone);
    }
}

void QueueTable::reset_clocks() {
    for (auto& [id, queue] : queues_) {
        queue.clock.clear();
    }
    for (auto& [handle, event] : gpu_events_) {
        event.clock.clear();
    }
}

void QueueTable::define_all() {
    for (const auto& [id, queue] : queues_) {
        define(queue);
    }
}

} // namespace hazard
