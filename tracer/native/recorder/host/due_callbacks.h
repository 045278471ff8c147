// The host callbacks that have not finished, and which work is behind each: a callback may fill
// what that work reads.
#pragma once

#include <map>

#include "recorder/core/clock.h"

namespace hazard {

class DueCallbacks {
  public:
    enum class Ahead { None, Pending, Running };

    bool is_empty() const { return due_.empty(); }
    void expect(Submission callback) { due_[callback.number].queue = callback.queue; }
    void start(Submission callback) { due_[callback.number].is_running = true; }
    void remove(Submission callback) { due_.erase(callback.number); }

    // For work that reads host memory. `order` covers all that it follows.
    void note_reader(Submission work, const Clock& order) {
        for (auto& [number, callback] : due_) {
            if (order.covers({callback.queue, number})) {
                callback.first_behind.try_emplace(work.queue, work.number);
            }
        }
    }

    bool is_ahead_of(Submission callback, Submission work) const {
        const auto found = due_.find(callback.number);
        return found != due_.end() && found->second.is_ahead_of(work);
    }

    Ahead ahead_of(Submission work) const {
        Ahead ahead = Ahead::None;
        for (const auto& [number, callback] : due_) {
            if (callback.is_ahead_of(work)) {
                ahead = std::max(ahead, callback.is_running ? Ahead::Running : Ahead::Pending);
            }
        }
        return ahead;
    }

    // The queue's work from this event on is all behind the same callbacks.
    EventNumber last_change(QueueId queue) const {
        EventNumber last = 0;
        for (const auto& [number, callback] : due_) {
            const auto first = callback.first_behind.find(queue);
            last = first != callback.first_behind.end() ? std::max(last, first->second) : last;
        }
        return last;
    }

  private:
    struct Due {
        QueueId queue = 0;
        bool is_running = false;
        std::map<QueueId, EventNumber> first_behind;

        bool is_ahead_of(Submission work) const {
            const auto first = first_behind.find(work.queue);
            return first != first_behind.end() && first->second <= work.number;
        }
    };

    std::map<EventNumber, Due> due_; // By their own events.
};

} // namespace hazard
