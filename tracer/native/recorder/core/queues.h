// The live queues and GPU events, and how far each has been ordered.
//
// The analyzer decides what is a conflict. The clocks here only tell the host-store watch when
// the host has waited for an operation, so that it can stop watching.
#pragma once

#include <map>
#include <unordered_map>

#include "common/ggml_api.h"
#include "recorder/core/clock.h"
#include "recorder/spool/spool.h"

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
};

struct GpuEvent {
    GpuEventId id = 0;
    Clock clock;
};

class QueueTable {
  public:
    QueueTable(const ggml::Api& api, Spool& spool) : api_(api), spool_(spool) {}

    Queue& add(Queue queue);
    void remove(QueueId id) { queues_.erase(id); }
    Queue* find(QueueId id);

    Queue& add(ggml::Backend* backend);
    void remove(ggml::Backend* backend);

    // Null for a backend that works on the calling thread.
    Queue* find(ggml::Backend* backend);

    // All that a device's streams have been given, or only its legacy and blocking ones.
    Clock clock_of_device(const Queue& member, bool blocking_only) const;

    // What work on the queue follows by the rules of the legacy stream. Finding that takes time, so
    // the clocks hold it only while guards or callbacks need it.
    Clock implicit_order(const Queue& queue) const;

    // By ggml's or the runtime's handle.
    GpuEvent& gpu_event(const void* handle);
    void remove_gpu_event(const void* handle) { gpu_events_.erase(handle); }
    GpuEventId new_gpu_event_id() { return ++last_gpu_event_; }

    // Takes the queues that have been removed out of every clock.
    void prune_clocks();

    void define_all();
    void reset_clocks();

  private:
    Clock clock_of_legacy_stream(const Queue& member) const;
    void define(const Queue& queue);

    const ggml::Api& api_;
    Spool& spool_;
    std::map<QueueId, Queue> queues_;
    std::unordered_map<ggml::Backend*, QueueId> backends_;
    std::unordered_map<const void*, GpuEvent> gpu_events_;
    QueueId last_queue_ = 0;
    GpuEventId last_gpu_event_ = 0;
};

// An event that only orders work.
EventRecord ordering_event(Operation operation, const Queue* queue, const GpuEvent* gpu_event);

} // namespace hazard
