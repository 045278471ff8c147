// Decides whether the host can be trusted to have waited for a host callback.
//
// A callback runs after its stream's earlier work, and may signal the program's threads. So its
// start is recorded as a wait. But one that merely happened to start early would hide a race, and
// the calls of the two programs are the same. Without evidence that the host waited, that is a gap.
#pragma once

#include <set>
#include <vector>

#include "common/arguments.h"
#include "recorder/clock.h"
#include "recorder/spool.h"

namespace hazard {

// Whether this thread is running a host callback, whose events are not the program's going on.
inline thread_local bool is_in_callback = false;

class CallbackEvidence {
  public:
    explicit CallbackEvidence(Spool& spool) : spool_(spool) {}

    // For a callback that starts by itself, and not inside a call that waits for it.
    void note_start(Word function, Submission submission, EventNumber now);
    void note_end(Submission submission);

    // A wait that was entered before a callback started, and covers it, would have waited for it.
    void note_wait(EventNumber entry, const Clock& covered) {
        if (!started_.empty() && !is_in_callback) {
            forget_covered(entry, covered);
        }
    }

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
        EventNumber event;
        std::uint64_t start;
        std::uint64_t end; // Its start, until it has ended.
    };

    void forget_covered(EventNumber entry, const Clock& covered);
    void judge(std::uint64_t now);

    Spool& spool_;
    std::vector<Started> started_; // Since the program's last event.
    std::set<Word> awaited_functions_;
    std::uint64_t last_progress_ = 0;
};

} // namespace hazard
