#include "recorder/cuda_hip/callbacks.h"

#include <algorithm>

#include "recorder/support/timestamps.h"

namespace hazard {
namespace {

// In nanoseconds. A program that stands still for the first until a callback comes, and then goes
// on within the second, was waiting for it. The stand-ins hold a callback for longer than that.
constexpr std::uint64_t kStandstill = 500'000'000;
constexpr std::uint64_t kReaction = 80'000'000;

} // namespace

void CallbackEvidence::note_start(Word function, Submission submission, const Clock& reached) {
    const std::uint64_t time = monotonic_time();
    started_.push_back({function, submission, reached, ++starts_, time, time});
}

void CallbackEvidence::note_end(Submission submission) {
    for (Started& callback : started_) {
        if (callback.submission.number == submission.number) {
            callback.end = monotonic_time();
        }
    }
}

void CallbackEvidence::note_wait(const Clock& covered) {
    const auto is_covered = [&](const Started& callback) {
        return started_during_call(callback) && covered.covers(callback.submission);
    };
    started_.erase(std::remove_if(started_.begin(), started_.end(), is_covered), started_.end());
}

// A program that was inside a call all along has not stood still for the callback's sake.
bool CallbackEvidence::was_awaited(const Started& callback, std::uint64_t now) const {
    return callback.start >= last_progress_ + kStandstill && now <= callback.end + kReaction &&
           !started_during_call(callback);
}

// Only the last can be what the program went on for. It vouches for those that it has followed.
void CallbackEvidence::judge(std::uint64_t now) {
    const Started& last = started_.back();
    if (was_awaited(last, now)) {
        awaited_functions_.insert(last.function);
    }
    const auto is_trusted = [&](const Started& one) {
        return awaited_functions_.count(one.function) != 0;
    };
    for (const Started& callback : started_) {
        if (!is_trusted(callback) &&
            !(is_trusted(last) && last.reached.covers(callback.submission))) {
            spool_.gap(gaps::kCallback,
                       "a host callback is taken for a wait once it has started, but nothing shows "
                       "that the host waits for it; --simulate holds callbacks back to find out");
        }
    }
    started_.clear();
}

} // namespace hazard
