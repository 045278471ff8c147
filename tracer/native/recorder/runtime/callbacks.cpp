#include "recorder/runtime/callbacks.h"

#include <algorithm>

#include "recorder/timestamps.h"

namespace hazard {
namespace {

// In nanoseconds. A program that stands still for the first until a callback comes, and then goes
// on within the second, was waiting for it. The stand-ins hold a callback for longer than that.
constexpr std::uint64_t kStandstill = 500'000'000;
constexpr std::uint64_t kReaction = 250'000'000;

} // namespace

void CallbackEvidence::note_start(Word function, Submission submission, EventNumber now) {
    if (awaited_functions_.count(function) == 0) {
        const std::uint64_t time = monotonic_time();
        started_.push_back({function, submission, now, time, time});
    }
}

void CallbackEvidence::note_end(Submission submission) {
    for (Started& callback : started_) {
        if (callback.submission.number == submission.number) {
            callback.end = monotonic_time();
        }
    }
}

void CallbackEvidence::forget_covered(EventNumber entry, const Clock& covered) {
    const auto is_covered = [&](const Started& callback) {
        return entry <= callback.event && covered.covers(callback.submission);
    };
    started_.erase(std::remove_if(started_.begin(), started_.end(), is_covered), started_.end());
}

void CallbackEvidence::judge(std::uint64_t now) {
    for (const Started& callback : started_) {
        if (callback.start >= last_progress_ + kStandstill && now <= callback.end + kReaction) {
            awaited_functions_.insert(callback.function);
        } else {
            spool_.gap(gaps::kCallback,
                       "a host callback is taken for a wait once it has started, but nothing shows "
                       "that the host waits for it; --simulate holds callbacks back to find out");
        }
    }
    started_.clear();
}

} // namespace hazard
