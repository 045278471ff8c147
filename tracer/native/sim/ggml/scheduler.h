// Decides when queued work runs. All of it runs on the calling thread, so a run can be repeated.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

namespace hazard::simulator {

enum class Schedule {
    Eager,  // Work runs as it is submitted.
    Late,   // Work runs only when the host waits for it.
    Random, // Each submission lets a random amount of work run.
};

struct Queue;

// A place in a queue: reached once that many of its tasks have run.
struct Mark {
    std::shared_ptr<Queue> queue;
    std::uint64_t count = 0;
};

enum class Hold {
    None,
    UntilReleased, // Or until the host waits for it.
    Forever,       // A wait for it never returns.
};

struct Task {
    Mark after;
    std::function<void()> run;
    Hold hold = Hold::None;
};

struct Queue {
    std::deque<Task> tasks;
    std::uint64_t finished = 0;
};

class Scheduler {
  public:
    // Follows the schedule and the seed that the launcher has set.
    Scheduler();

    std::shared_ptr<Queue> open_queue();
    void close_queue(const std::shared_ptr<Queue>& queue);

    // Returns the place just behind the task.
    Mark submit(const std::shared_ptr<Queue>& queue, Task task);
    void release(const Mark& task);

    Mark end_of(const std::shared_ptr<Queue>& queue);
    void wait(const Mark& mark);
    void wait_for_all();
    bool is_idle();

  private:
    bool run_until(const Mark& mark, Hold strongest);
    void run_all();
    void run_some();

    Schedule schedule_;
    std::mt19937_64 random_;
    std::vector<std::shared_ptr<Queue>> queues_;
    std::recursive_mutex mutex_;
};

} // namespace hazard::simulator
