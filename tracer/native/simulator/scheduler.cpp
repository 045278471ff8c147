#include "simulator/scheduler.h"

#include <algorithm>

namespace hazard::simulator {

std::shared_ptr<Stream> Scheduler::open_stream() {
    const std::lock_guard lock(mutex_);
    return streams_.emplace_back(std::make_shared<Stream>());
}

void Scheduler::close_stream(const std::shared_ptr<Stream>& stream) {
    const std::lock_guard lock(mutex_);
    run_until(end_of(stream));
    streams_.erase(std::find(streams_.begin(), streams_.end(), stream));
}

Mark Scheduler::end_of(const std::shared_ptr<Stream>& stream) {
    const std::lock_guard lock(mutex_);
    return {stream, stream->finished + stream->tasks.size()};
}

void Scheduler::submit(const std::shared_ptr<Stream>& stream, Task task) {
    const std::lock_guard lock(mutex_);
    stream->tasks.push_back(std::move(task));
    if (schedule_ == Schedule::Eager) {
        run_until(end_of(stream));
    } else if (schedule_ == Schedule::Random) {
        run_some();
    }
}

void Scheduler::wait(const Mark& mark) {
    const std::lock_guard lock(mutex_);
    run_until(mark);
}

void Scheduler::wait_for_all() {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Stream>& stream : streams_) {
        run_until(end_of(stream));
    }
}

// A task waits only for tasks submitted before it, so the recursion ends.
void Scheduler::run_until(const Mark& mark) {
    while (mark.stream != nullptr && mark.stream->finished < mark.count) {
        run_until(mark.stream->tasks.front().after);
        const Task task = std::move(mark.stream->tasks.front());
        mark.stream->tasks.pop_front();
        if (task.run) {
            task.run();
        }
        ++mark.stream->finished;
    }
}

// Half the time nothing runs. Otherwise one stream gets ahead, by any part of its backlog.
void Scheduler::run_some() {
    const std::shared_ptr<Stream>& stream = streams_[random_() % streams_.size()];
    if (random_() % 2 == 0 && !stream->tasks.empty()) {
        run_until({stream, stream->finished + 1 + random_() % stream->tasks.size()});
    }
}

} // namespace hazard::simulator
