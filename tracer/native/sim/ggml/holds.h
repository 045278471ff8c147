// Work that is kept from running, whatever the schedule: for `prove`, and to act out a hang.
#pragma once

#include <map>

#include "sim/ggml/scheduler.h"

namespace hazard::simulator {

class Holds {
  public:
    // Reads HAZARD_TRACE_HOLDS, whose file tracer/launch/holds.py writes, and
    // HAZARD_TRACE_SIMULATE_HANG.
    explicit Holds(Scheduler& scheduler);

    void submit(const std::shared_ptr<Stream>& stream, std::size_t device, bool is_graph,
                std::function<void()> work);

    // The recorder counts the next submission as the last one again.
    void repeat_submission();

    // The program is about to make its call of that number, as the recorder counts them.
    void reach_call(std::uint64_t call);

    void restart_in_child();

  private:
    void read_plan(const char* path);
    Hold hold_for(std::uint64_t submission, std::size_t device, bool is_graph);

    Scheduler& scheduler_;
    std::recursive_mutex mutex_;
    long planned_process_ = 0;
    std::uint64_t submissions_ = 0;
    std::map<std::uint64_t, std::uint64_t> release_calls_; // By submission.
    std::map<std::size_t, std::uint64_t> held_from_;       // By device, the first submission.
    std::multimap<std::uint64_t, Mark> held_;              // By the call that releases them.
    std::size_t hanging_device_ = 0;
    std::uint64_t graphs_until_hang_ = 0;
};

} // namespace hazard::simulator
