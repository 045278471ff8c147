// Decides whether the host can be trusted to have waited for a host callback.
//
// A callback runs after its stream's earlier work, and may signal the program's threads. So its
// start is recorded as a wait. But one that merely happened to start early would hide a race, and
// the calls of the two programs are the same. Without evidence that the host waited, that is a gap.
#pragma once

#include <atomic>
#include <set>
#include <vector>

#include "common/arguments.h"
#include "recorder/core/clock.h"
#include "recorder/spool/spool.h"

namespace hazard {

// Whether this thread is running a host callback, whose events are not the program's going on.
inline thread_local bool is_in_callback = false;

class CallbackEvidence {
  public:
    explicit CallbackEvidence(Spool& spool) : spool_(spool) {}

    // Call these around each of the program's calls into a runtime. They need no lock.
    static void enter_call() { started_before_call_ = starts_.load(std::memory_order_relaxed); }
    static void leave_call() { started_before_call_ = kNoCall; }

    // For a callback that starts by itself, and not on the thread of a call that waits for it.
    // `reached` covers it and the work before it.
    void note_start(Word function, Submission submission, const Clock& reached);
    void note_end(Submission submission);

    // Whether any has started since the program's last event.
    bool is_undecided() const { return !started_.empty() && !is_in_callback; }

    // This thread's call has waited for that work, so also for the callbacks among it that started
    // during the call.
    void note_wait(const Clock& covered);

    // Call it for each event, and at exit.
    void note_progress(std::uint64_t time) {
        if (!is_in_callback) {
            if (!started_.empty()) {
                judge(time);
            }
            last_progress_ = time;
        }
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
    };

    static constexpr std::uint64_t kNoCall = UINT64_MAX;

    static bool started_during_call(const Started& callback) {
        return callback.ordinal > started_before_call_;
    }
    bool was_awaited(const Started& callback, std::uint64_t now) const;
    void judge(std::uint64_t now);

    static inline std::atomic<std::uint64_t> starts_{0};
    static inline thread_local std::uint64_t started_before_call_ = kNoCall;

    Spool& spool_;
    std::vector<Started> started_;
    std::set<Word> awaited_functions_;
    std::uint64_t last_progress_ = 0;
};

} // namespace hazard
