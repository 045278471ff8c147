// Decides whether the host can be trusted to have waited for a host callback.
//
// A callback runs after its stream's earlier work, and may signal the program's threads. So its
// start is recorded as a wait. But one that merely happened to start early would hide a race, and
// the calls of the two programs are the same. Without evidence that the host waited, that is a gap.
#pragma once

#include <atomic>
#include <list>
#include <set>

#include "common/arguments.h"
#include "recorder/core/clock.h"
#include "recorder/spool/spool.h"
#include "recorder/support/timestamps.h"

namespace hazard {

// Whether this thread is running a host callback, whose events are not the program's progress.
inline thread_local bool is_in_callback = false;

class CallbackEvidence {
  public:
    explicit CallbackEvidence(Spool& spool) : spool_(spool) {}

    // Call these around each of the program's calls into a runtime. They need no lock.
    static void enter_call() { started_before_call_ = starts_.load(std::memory_order_relaxed); }
    static void leave_call() { started_before_call_ = kNoCall; }

    // For a callback that starts by itself, and not on the thread of a call that waits for it.
    // `reached` covers it and the work before it.
    void note_start(Word function, Submission submission, const Clock& reached) {
        const std::uint64_t time = monotonic_time();
        started_.push_back({function, submission, reached, ++starts_, time, time});
    }

    void note_end(Submission submission) {
        for (Started& callback : started_) {
            if (callback.submission.number == submission.number) {
                callback.end = monotonic_time();
            }
        }
    }

    // Whether any has started since the program's last event.
    bool is_undecided() const { return !started_.empty() && !is_in_callback; }

    // This thread's call has waited for that work, so also for the callbacks among it that started
    // during the call.
    void note_wait(const Clock& covered) {
        started_.remove_if([&](const Started& callback) {
            return callback.is_during_call() && covered.covers(callback.submission);
        });
    }

    // Call it for each event, and at exit.
    void note_progress(std::uint64_t time) {
        if (is_undecided()) {
            judge(time);
        }
        last_progress_ = is_in_callback ? last_progress_ : time;
    }

    void forget_all() { started_.clear(); }

  private:
    struct Started {
        Word function;
        Submission submission;
        Clock reached;
        std::uint64_t ordinal;
        std::uint64_t start;
        std::uint64_t end; // Its start, until it has ended.

        bool is_during_call() const { return ordinal > started_before_call_; }
    };

    // In nanoseconds. A program that stands still for the first until a callback comes, and then
    // goes on within the second, was waiting for it. The stand-ins hold a callback for longer.
    static constexpr std::uint64_t kStandstill = 500'000'000;
    static constexpr std::uint64_t kReaction = 80'000'000;
    static constexpr std::uint64_t kNoCall = UINT64_MAX;

    // States a gap unless the program waited for the started callbacks. It waited for the last one
    // if it stood still, outside any call, until that came. Such a wait also covers the callbacks
    // that the last one follows.
    [[gnu::noinline]] void judge(std::uint64_t now) {
        const Started& last = started_.back();
        if (last.start >= last_progress_ + kStandstill && now <= last.end + kReaction &&
            !last.is_during_call()) {
            awaited_functions_.insert(last.function);
        }
        const bool is_last_awaited = awaited_functions_.count(last.function) != 0;
        for (const Started& callback : started_) {
            if (awaited_functions_.count(callback.function) == 0 &&
                !(is_last_awaited && last.reached.covers(callback.submission))) {
                spool_.gap(gaps::kCallback,
                           "a host callback is taken for a wait once it has started, but nothing "
                           "shows that the host waits for it; --simulate holds callbacks back to "
                           "find out");
            }
        }
        started_.clear();
    }

    static inline std::atomic<std::uint64_t> starts_{0};
    static inline thread_local std::uint64_t started_before_call_ = kNoCall;

    Spool& spool_;
    std::list<Started> started_;
    std::set<Word> awaited_functions_;
    std::uint64_t last_progress_ = 0;
};

} // namespace hazard
