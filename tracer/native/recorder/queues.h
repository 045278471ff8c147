// The live queues and GPU events, and how far each has been ordered.
//
// The analyzer decides what is a conflict. The clocks here only tell the host-store watch when
// the host has waited for an operation, so that it can stop watching.
#pragma once

#include <map>
#include <unordered_map>

#include "common/ggml_api.h"
#include "recorder/spool.h"

namespace hazard {

// For each queue, the newest of its events that is covered.
using Clock = std::map<QueueId, EventNumber>;

void join(Clock& clock, const Clock& other);

struct Queue {
    QueueId id = 0;
    std::string name;
    std::string backend;
    std::string device;
    Clock clock;
};

struct GpuEvent {
    GpuEventId id = 0;
    Clock clock;
};

class QueueTable {
  public:
    QueueTable(const ggml::Api& api, Spool& spool) : api_(api), spool_(spool) {}

    Queue& add(ggml::Backend* backend);
    void remove(ggml::Backend* backend) { queues_.erase(backend); }

    // Null for a backend that works on the calling thread.
    Queue* find(ggml::Backend* backend);

    GpuEvent& gpu_event(ggml::Event* event);
    void remove(ggml::Event* event) { gpu_events_.erase(event); }

    void define_all();
    void reset_clocks();

  private:
    void define(const Queue& queue);

    const ggml::Api& api_;
    Spool& spool_;
    std::unordered_map<ggml::Backend*, Queue> queues_;
    std::unordered_map<ggml::Event*, GpuEvent> gpu_events_;
    QueueId last_queue_ = 0;
    GpuEventId last_gpu_event_ = 0;
};

} // namespace hazard
