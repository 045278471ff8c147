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

std::shared_ptr<Stream> Scheduler::open_stream() {
    const std::lock_guard lock(mutex_);
    return streams_.emplace_back(std::make_shared<Stream>());
}

void Scheduler::close_stream(const std::shared_ptr<Stream>& stream) {
    wait(end_of(stream));
    const std::lock_guard lock(mutex_);
    streams_.erase(std::find(streams_.begin(), streams_.end(), stream));
}

Mark Scheduler::end_of(const std::shared_ptr<Stream>& stream) {
    const std::lock_guard lock(mutex_);
    return {stream, stream->finished + stream->tasks.size()};
}

Mark Scheduler::submit(const std::shared_ptr<Stream>& stream, Task task) {
    const std::lock_guard lock(mutex_);
    stream->tasks.push_back(std::move(task));
    const Mark end = end_of(stream);
    if (schedule_ == Schedule::Eager) {
        run_until(end, Hold::None);
    } else if (schedule_ == Schedule::Random) {
        run_some();
    }
    return end;
}

void Scheduler::release(const Mark& task) {
    const std::lock_guard lock(mutex_);
    if (task.count > task.stream->finished) {
        task.stream->tasks[task.count - task.stream->finished - 1].hold = Hold::None;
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
    const std::vector<std::shared_ptr<Stream>> streams = streams_;
    lock.unlock();
    for (const std::shared_ptr<Stream>& stream : streams) {
        wait(end_of(stream));
    }
}

bool Scheduler::is_idle() {
    const std::lock_guard lock(mutex_);
    return std::all_of(streams_.begin(), streams_.end(),
                       [](const auto& stream) { return stream->tasks.empty(); });
}

// Under the eager schedule, whatever a held task no longer blocks runs at once.
void Scheduler::run_all() {
    for (std::size_t index = 0; schedule_ == Schedule::Eager && index < streams_.size(); ++index) {
        if (!streams_[index]->tasks.empty()) {
            run_until(end_of(streams_[index]), Hold::None);
        }
    }
}

// False if a hold stronger than `strongest` is in the way. A task waits only for tasks submitted
// before it, so the recursion ends.
bool Scheduler::run_until(const Mark& mark, Hold strongest) {
    while (mark.stream != nullptr && mark.stream->finished < mark.count) {
        const Task& next = mark.stream->tasks.front();
        if (next.hold > strongest || !run_until(next.after, strongest)) {
            return false;
        }
        const Task task = std::move(mark.stream->tasks.front());
        mark.stream->tasks.pop_front();
        if (task.run) {
            task.run();
        }
        ++mark.stream->finished;
    }
    return true;
}

// Half the time nothing runs. Otherwise one stream gets ahead, by any part of its backlog.
void Scheduler::run_some() {
    const std::shared_ptr<Stream>& stream = streams_[random_() % streams_.size()];
    if (random_() % 2 == 0 && !stream->tasks.empty()) {
        run_until({stream, stream->finished + 1 + random_() % stream->tasks.size()}, Hold::None);
    }
}

} // namespace hazard::simulator
