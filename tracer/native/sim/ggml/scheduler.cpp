#include "sim/ggml/scheduler.h"

#include <unistd.h>

#include <algorithm>

#include "sim/ggml/notes.h"

namespace hazard::simulator {

Scheduler::Scheduler() : random_(std::strtoull(setting("HAZARD_TRACE_SEED"), nullptr, 10)) {
    const std::string_view name = setting("HAZARD_TRACE_SCHEDULE");
    schedule_ = name == "late"     ? Schedule::Late
                : name == "random" ? Schedule::Random
                                   : Schedule::Eager;
}

std::shared_ptr<Queue> Scheduler::open_queue() {
    const std::lock_guard lock(mutex_);
    return queues_.emplace_back(std::make_shared<Queue>());
}

void Scheduler::close_queue(const std::shared_ptr<Queue>& queue) {
    wait(end_of(queue));
    const std::lock_guard lock(mutex_);
    queues_.erase(std::find(queues_.begin(), queues_.end(), queue));
}

Mark Scheduler::end_of(const std::shared_ptr<Queue>& queue) {
    const std::lock_guard lock(mutex_);
    return {queue, queue->finished + queue->tasks.size()};
}

Mark Scheduler::submit(const std::shared_ptr<Queue>& queue, Task task) {
    const std::lock_guard lock(mutex_);
    queue->tasks.push_back(std::move(task));
    const Mark end = end_of(queue);
    if (schedule_ == Schedule::Eager) {
        run_until(end, Hold::None);
    } else if (schedule_ == Schedule::Random) {
        run_some();
    }
    return end;
}

void Scheduler::release(const Mark& task) {
    const std::lock_guard lock(mutex_);
    if (task.count > task.queue->finished) {
        task.queue->tasks[task.count - task.queue->finished - 1].hold = Hold::None;
        run_all();
    }
}

void Scheduler::wait(const Mark& mark) {
    std::unique_lock lock(mutex_);
    if (run_until(mark, Hold::UntilReleased)) {
        run_all();
        return;
    }
    lock.unlock();
    for (;;) {
        pause();
    }
}

void Scheduler::wait_for_all() {
    std::unique_lock lock(mutex_);
    const std::vector<std::shared_ptr<Queue>> queues = queues_;
    lock.unlock();
    for (const std::shared_ptr<Queue>& queue : queues) {
        wait(end_of(queue));
    }
}

bool Scheduler::is_idle() {
    const std::lock_guard lock(mutex_);
    return std::all_of(queues_.begin(), queues_.end(),
                       [](const auto& queue) { return queue->tasks.empty(); });
}

// Under the eager schedule, whatever a held task no longer blocks runs at once.
void Scheduler::run_all() {
    for (std::size_t index = 0; schedule_ == Schedule::Eager && index < queues_.size(); ++index) {
        if (!queues_[index]->tasks.empty()) {
            run_until(end_of(queues_[index]), Hold::None);
        }
    }
}

// False if a hold stronger than `strongest` is in the way. A task waits only for tasks submitted
// before it, so the recursion ends.
bool Scheduler::run_until(const Mark& mark, Hold strongest) {
    while (mark.queue != nullptr && mark.queue->finished < mark.count) {
        const Task& next = mark.queue->tasks.front();
        if (next.hold > strongest || !run_until(next.after, strongest)) {
            return false;
        }
        const Task task = std::move(mark.queue->tasks.front());
        mark.queue->tasks.pop_front();
        if (task.run) {
            task.run();
        }
        ++mark.queue->finished;
    }
    return true;
}

// Half the time nothing runs. Otherwise one queue gets ahead, by any part of its backlog.
void Scheduler::run_some() {
    const std::shared_ptr<Queue>& queue = queues_[random_() % queues_.size()];
    if (random_() % 2 == 0 && !queue->tasks.empty()) {
        run_until({queue, queue->finished + 1 + random_() % queue->tasks.size()}, Hold::None);
    }
}

} // namespace hazard::simulator
