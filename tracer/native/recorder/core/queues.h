// The live queues and GPU events, and how far each has been ordered.
//
// The analyzer decides what is a conflict. The clocks here only tell the host-store watch when
// the host has waited for an operation, so that it can stop watching.
#pragma once

#include <map>
#include <unordered_map>

#include "recorder/core/buffers.h"
#include "recorder/core/clock.h"

namespace hazard {

struct Queue {
    QueueId id = 0;
    std::string name;
    std::string backend;
    std::string device;
    QueueKind kind = QueueKind::Backend;
    Clock clock = {};
    QueueId stream = 0; // For a ggml backend on a GPU runtime: the stream that it works on.
    mutable bool is_known_on_runtime = false;
    Word handle = 0; // The backend or the stream, as the program would name it in a wait.
    bool is_integrated = false;
    std::string ggml_version = "";
    bool replays_graphs = false; // A ggml backend that has launched a runtime's captured graph.
    bool uses_several_streams = false; // A ggml backend whose last graph did.
};

struct GpuEvent {
    GpuEventId id = 0;
    Clock clock;
};

// An event that only orders work.
inline EventRecord ordering_event(Operation operation, const Queue* queue,
                                  const GpuEvent* gpu_event) {
    EventRecord event;
    event.operation = operation;
    event.queue = queue != nullptr ? queue->id : 0;
    event.gpu_event = gpu_event != nullptr ? gpu_event->id : 0;
    return event;
}

class QueueTable {
  public:
    QueueTable(const ggml::Api& api, Spool& spool) : api_(api), spool_(spool) {}

    Queue& add(Queue queue) {
        queue.id = ++last_queue_;
        define(queue);
        return queues_[queue.id] = std::move(queue);
    }

    Queue& add(ggml::Backend* backend) {
        ggml::Device* device = api_.backend_device(backend);
        const std::string name = text_or_empty(api_.backend_name(backend));
        Queue queue{0, name, backend_of(api_, device),
                    device != nullptr ? text_or_empty(api_.device_name(device)) : name};
        queue.handle = to_word(backend);
        queue.is_integrated =
            device != nullptr && api_.device_type(device) == ggml::DeviceType::IntegratedGpu;
        queue.ggml_version = api_.version != nullptr ? text_or_empty(api_.version()) : "";
        return *(backends_[backend] = &add(queue));
    }

    // For a runtime's queue.
    void remove(QueueId id) { queues_.erase(id); }

    void remove(ggml::Backend* backend) {
        if (const auto entry = backends_.extract(backend)) {
            remove(entry.mapped()->id);
        }
    }

    Queue* find(QueueId id) {
        const auto entry = queues_.find(id);
        return entry != queues_.end() ? &entry->second : nullptr;
    }

    // Null for a backend that works on the calling thread.
    Queue* find(ggml::Backend* backend) {
        const auto entry = backends_.find(backend);
        return entry != backends_.end() ? entry->second : nullptr;
    }

    // All that a device's streams have been given, or only its legacy and blocking ones.
    Clock clock_of_device(const Queue& member, bool blocking_only) const {
        Clock clock;
        for (const auto& [id, queue] : queues_) {
            const bool blocks =
                queue.kind != QueueKind::NonBlocking && queue.kind != QueueKind::Branch;
            if (queue.backend == member.backend && queue.device == member.device &&
                (blocks || !blocking_only)) {
                clock.join(queue.clock);
            }
        }
        return clock;
    }

    // What work on the queue follows by the rules of the legacy stream. Finding that takes time, so
    // the clocks hold it only while guards or callbacks need it.
    Clock implicit_order(const Queue& queue) const {
        if (queue.kind == QueueKind::Blocking || queue.kind == QueueKind::PerThread) {
            for (const auto& [id, other] : queues_) {
                if (other.kind == QueueKind::Legacy && other.device == queue.device) {
                    return other.clock;
                }
            }
        }
        return queue.kind == QueueKind::Legacy ? clock_of_device(queue, true) : Clock{};
    }

    // By ggml's or the runtime's handle.
    GpuEvent& gpu_event(const void* handle) {
        GpuEvent& known = gpu_events_[handle];
        known.id = known.id != 0 ? known.id : new_gpu_event_id();
        return known;
    }

    void remove_gpu_event(const void* handle) { gpu_events_.erase(handle); }
    GpuEventId new_gpu_event_id() { return ++last_gpu_event_; }

    // Takes these queues out of every clock.
    template <class Predicate> void forget_in_clocks(Predicate is_gone) {
        for (auto& [id, queue] : queues_) {
            queue.clock.forget_queues(is_gone);
        }
        for (auto& [handle, event] : gpu_events_) {
            event.clock.forget_queues(is_gone);
        }
    }

    void define_all() {
        for (const auto& [id, queue] : queues_) {
            define(queue);
        }
    }

  private:
    void define(const Queue& queue) {
        const SpooledQueue record{queue.id,          queue.kind,   queue.name,
                                  queue.backend,     queue.device, queue.is_integrated,
                                  queue.ggml_version};
        spool_.append(RecordType::Queue, packed(record));
    }

    const ggml::Api& api_;
    Spool& spool_;
    std::map<QueueId, Queue> queues_;
    std::unordered_map<ggml::Backend*, Queue*> backends_;
    std::unordered_map<const void*, GpuEvent> gpu_events_;
    QueueId last_queue_ = 0;
    GpuEventId last_gpu_event_ = 0;
};

} // namespace hazard
