#include "recorder/queues.h"

#include <algorithm>

#include "recorder/buffers.h"

namespace hazard {

void join(Clock& clock, const Clock& other) {
    for (const auto& [queue, number] : other) {
        EventNumber& own = clock[queue];
        own = std::max(own, number);
    }
}

Queue& QueueTable::add(ggml::Backend* backend) {
    ggml::Device* device = api_.backend_device(backend);
    const std::string name = text_or_empty(api_.backend_name(backend));
    const std::string device_name =
        device != nullptr ? text_or_empty(api_.device_name(device)) : name;
    Queue& queue = queues_[backend];
    queue = {++last_queue_, name, backend_of(api_, device), device_name, {}};
    define(queue);
    return queue;
}

Queue* QueueTable::find(ggml::Backend* backend) {
    const auto entry = queues_.find(backend);
    return entry != queues_.end() ? &entry->second : nullptr;
}

GpuEvent& QueueTable::gpu_event(ggml::Event* event) {
    GpuEvent& known = gpu_events_[event];
    if (known.id == 0) {
        known.id = ++last_gpu_event_;
    }
    return known;
}

void QueueTable::define(const Queue& queue) {
    spool_.append(
        RecordType::Queue,
        Fields().number(queue.id).text(queue.name).text(queue.backend).text(queue.device));
}

void QueueTable::reset_clocks() {
    for (auto& [backend, queue] : queues_) {
        queue.clock.clear();
    }
    for (auto& [handle, event] : gpu_events_) {
        event.clock.clear();
    }
}

void QueueTable::define_all() {
    for (const auto& [backend, queue] : queues_) {
        define(queue);
    }
}

} // namespace hazard
