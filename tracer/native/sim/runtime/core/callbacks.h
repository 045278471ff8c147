// Host callbacks, and the waits that run them.
//
// No schedule runs a callback: one that ran early would hide a race. A call that waits for it runs
// it. Failing that, a helper thread does after a second, because the program may be waiting for
// the callback itself. The runtime's lock is released meanwhile, so a callback may block.
//
// A callback that is still held at exit never runs, like any other pending work.
#pragma once

#include <chrono>
#include <condition_variable>
#include <forward_list>
#include <map>
#include <set>
#include <thread>

#include "sim/ggml/scheduler.h"

namespace hazard::standin {

inline bool reached(const simulator::Mark& mark) {
    return mark.queue == nullptr || mark.queue->finished >= mark.count;
}

// Every caller holds the lock that the constructor is given.
class Callbacks {
  public:
    Callbacks(simulator::Scheduler& scheduler, std::recursive_mutex& mutex)
        : scheduler_(scheduler), mutex_(mutex) {}

    // `call` calls the program's `function`.
    void submit(const std::shared_ptr<simulator::Queue>& queue, std::function<void()> call,
                const void* function);

    // These run the work before the mark, and return whether that was all of it. The first stops
    // at any callback, and the second at one that another thread is running.
    bool run_without_callbacks(const simulator::Mark& mark) { return advance(mark) == nullptr; }
    bool run_without_blocking(const simulator::Mark& mark);
    void wait(simulator::Mark mark);

    // The parent runs the held callbacks, so the child of a fork passes over them.
    void restart_in_child();

  private:
    using Clock = std::chrono::steady_clock;
    using Place = std::pair<const simulator::Queue*, std::uint64_t>;

    struct Callback {
        simulator::Mark mark;
        std::function<void()> run;
        const void* function;
        Clock::time_point submitted;
        std::thread::id runner = {};

        bool is_running() const { return runner != std::thread::id(); }
    };

    std::condition_variable_any& changed() { return conditions_.front(); }
    Callback* advance(const simulator::Mark& mark);
    void run(Callback& callback);

    void keep_a_helper_idle();
    void help();
    Callback* find_due(Clock::time_point& next_look);
    Clock::time_point due_time(const Callback& callback) const;

    simulator::Scheduler& scheduler_;
    std::recursive_mutex& mutex_;
    // The child of a fork needs a new one, and cannot destroy one that its parent's threads await.
    std::forward_list<std::condition_variable_any> conditions_{1};
    // Those that have not returned.
    std::map<Place, Callback> held_;
    // The functions that a helper has had to run.
    std::set<const void*> awaited_;
    int idle_helpers_ = 0;
    Clock::time_point last_release_; // By a helper.
};

// Whether the calling thread is a helper, which runs work while the program's own code goes on.
bool on_helper_thread();

} // namespace hazard::standin
