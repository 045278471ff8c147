#include "sim/runtime/core/callbacks.h"

#include <algorithm>

#include "common/threads.h"
#include "sim/runtime/core/status.h"

namespace hazard::standin {
namespace {

// No round number, so that a program which merely sleeps is not taken for one that waits.
constexpr std::chrono::milliseconds kFirstHold{1310};
constexpr std::chrono::milliseconds kHoldOnceAwaited{2};
constexpr std::chrono::milliseconds kPatienceOfQuery{1};
// A helper ends after this long with nothing to do, so that it keeps no process alive.
constexpr std::chrono::seconds kIdleLimit{1};

thread_local bool is_helper = false;

// A thread that faults with the signal blocked kills the process, whatever its handlers.
void accept_own_faults() {
    sigset_t faults;
    sigemptyset(&faults);
    for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) {
        sigaddset(&faults, number);
    }
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

class Unlocked {
  public:
    explicit Unlocked(std::recursive_mutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
    ~Unlocked() { mutex_.lock(); }

  private:
    std::recursive_mutex& mutex_;
};

} // namespace

bool on_helper_thread() {
    return is_helper;
}

// The scheduler gets an empty task, which holds the stream until the callback has returned.
void Callbacks::submit(const std::shared_ptr<simulator::Queue>& queue, std::function<void()> call,
                       const void* function) {
    const simulator::Mark mark =
        scheduler_.submit(queue, {{}, nullptr, simulator::Hold::UntilReleased});
    held_.emplace(Place{queue.get(), mark.count},
                  Callback{mark, std::move(call), function, Clock::now()});
    keep_a_helper_idle();
    changed().notify_all();
}

bool Callbacks::run_without_blocking(const simulator::Mark& mark) {
    while (Callback* next = advance(mark)) {
        if (next->is_running()) {
            // A program that polls leaves the lock, and the processor, to the callback's thread.
            changed().wait_for(mutex_, kPatienceOfQuery);
            return false;
        }
        run(*next);
    }
    return true;
}

void Callbacks::wait(simulator::Mark mark) {
    while (Callback* next = advance(mark)) {
        require(next->runner != std::this_thread::get_id(), Status::NotPermitted);
        if (next->is_running()) {
            changed().wait(mutex_);
        } else {
            run(*next);
        }
    }
}

void Callbacks::restart_in_child() {
    conditions_.emplace_front();
    idle_helpers_ = 0;
    for (auto& [place, callback] : held_) {
        if (callback.runner != std::this_thread::get_id()) {
            callback.run = [] {};
            callback.runner = {};
        }
    }
}

// Runs the work before the mark. Returns the callback that stops it, if one does.
Callbacks::Callback* Callbacks::advance(const simulator::Mark& mark) {
    if (held_.empty()) {
        scheduler_.wait(mark);
    }
    while (!reached(mark)) {
        const simulator::Mark next{mark.queue, mark.queue->finished + 1};
        const simulator::Mark dependency = mark.queue->tasks.front().after;
        if (Callback* earlier = advance(dependency)) {
            return earlier;
        }
        if (const auto own = held_.find({next.queue.get(), next.count}); own != held_.end()) {
            return &own->second;
        }
        scheduler_.wait(next);
    }
    return nullptr;
}

void Callbacks::run(Callback& callback) {
    callback.runner = std::this_thread::get_id();
    {
        const Unlocked unlocked(mutex_);
        callback.run();
    }
    const simulator::Mark mark = callback.mark;
    held_.erase({mark.queue.get(), mark.count});
    scheduler_.release(mark);
    scheduler_.wait(mark);
    changed().notify_all();
}

// A callback that blocks takes its helper with it, so the others need another.
void Callbacks::keep_a_helper_idle() {
    if (idle_helpers_ == 0 && start_quiet_thread([this] { help(); })) {
        ++idle_helpers_;
    }
}

void Callbacks::help() {
    is_helper = true;
    accept_own_faults();
    const std::lock_guard lock(mutex_);
    while (changed().wait_for(mutex_, kIdleLimit, [&] { return !held_.empty(); })) {
        Clock::time_point next_look = Clock::now() + kFirstHold;
        if (Callback* due = find_due(next_look)) {
            awaited_.insert(due->function);
            last_release_ = Clock::now();
            --idle_helpers_;
            keep_a_helper_idle();
            run(*due);
            ++idle_helpers_;
        } else {
            changed().wait_until(mutex_, next_look);
        }
    }
    --idle_helpers_;
}

// The oldest callback whose time has come, with the work before it done. Failing that, `next_look`
// is moved up to the next such time. Only the first of each stream can run.
Callbacks::Callback* Callbacks::find_due(Clock::time_point& next_look) {
    Callback* oldest = nullptr;
    const Clock::time_point now = Clock::now();
    for (auto first = held_.begin(); first != held_.end();
         first = held_.upper_bound({first->first.first, UINT64_MAX})) {
        Callback& callback = first->second;
        if (due_time(callback) > now) {
            next_look = std::min(next_look, due_time(callback));
        } else if ((oldest == nullptr || callback.submitted < oldest->submitted) &&
                   !callback.is_running() && advance(callback.mark) == &callback) {
            oldest = &callback;
        }
    }
    return oldest;
}

// They are released one at a time, so that it shows which one the program was waiting for.
Callbacks::Clock::time_point Callbacks::due_time(const Callback& callback) const {
    const bool is_awaited = awaited_.count(callback.function) != 0;
    return std::max(callback.submitted, last_release_) +
           (is_awaited ? kHoldOnceAwaited : kFirstHold);
}

} // namespace hazard::standin
