// For each queue, the newest of its events that is covered.
#pragma once

#include "recorder/spool/records.h"
#include "recorder/support/small_vector.h"

namespace hazard {

// An operation on a queue.
struct Submission {
    QueueId queue;
    EventNumber number;
};

class Clock {
  public:
    bool covers(Submission submission) const {
        const Submission* newest = place_of(entries_, submission.queue);
        return newest != entries_.end() && newest->queue == submission.queue &&
               submission.number <= newest->number;
    }

    bool covers_all(const Clock& other) const {
        return std::all_of(other.entries_.begin(), other.entries_.end(),
                           [&](const Submission& newest) { return covers(newest); });
    }

    void advance(Submission submission) {
        Submission* place = place_of(entries_, submission.queue);
        if (place != entries_.end() && place->queue == submission.queue) {
            place->number = std::max(place->number, submission.number);
            return;
        }
        const std::ptrdiff_t index = place - entries_.begin();
        entries_.push_back(submission);
        std::rotate(entries_.begin() + index, entries_.end() - 1, entries_.end());
    }

    void join(const Clock& other) {
        for (const Submission& newest : other.entries_) {
            advance(newest);
        }
    }

    template <class Predicate> void forget_queues(Predicate is_gone) {
        const auto doomed = [&](const Submission& newest) { return is_gone(newest.queue); };
        entries_.erase(std::remove_if(entries_.begin(), entries_.end(), doomed), entries_.end());
    }

    void clear() { entries_.clear(); }

  private:
    template <class Entries>
    static auto place_of(Entries& entries, QueueId queue) -> decltype(entries.begin()) {
        return std::partition_point(entries.begin(), entries.end(),
                                    [&](const Submission& one) { return one.queue < queue; });
    }

    SmallVector<Submission, 4> entries_; // In the order of their queues.
};

} // namespace hazard
