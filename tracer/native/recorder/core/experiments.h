// The ways in which the recorder takes part in changing a run. All are off unless asked for.
//
// With `run --wait-after`, it waits after the operations that the launcher picks, and with
// `--without-wait` it counts the waits that the launcher picks as nothing. Under `prove`, it tells
// the simulated GPU of each call, so that held work goes on at the right moment.
#pragma once

#include "recorder/core/queues.h"
#include "recorder/stacks/stacks.h"

// The simulator's, if it is loaded.
extern "C" __attribute__((weak, visibility("default"))) void hazard_simulator_count_call();
extern "C" __attribute__((weak, visibility("default"))) void hazard_simulator_repeat_submission();

namespace hazard {

class Experiments {
  public:
    Experiments(Spool& spool, StackTable& stacks);

    void before_event(Operation operation) const {
        if (count_call_ != nullptr && operation != Operation::HostStore) {
            count_call_();
        }
    }

    void before_unrecorded_submission() const {
        if (count_call_ != nullptr) {
            hazard_simulator_repeat_submission();
        }
    }

    void after_submission(Operation operation, const Queue& queue) {
        if (!inserter_.empty() && is_picked(operation, inserter_)) {
            wait_later(queue);
        }
    }

    bool ignores_any_wait() const { return !ignorer_.empty(); }

    // For the wait that this thread is making.
    bool ignores_wait(Operation wait) { return ignores_any_wait() && is_picked(wait, ignorer_); }

  private:
    static void wait_later(const Queue& queue);
    bool is_picked(Operation operation, const std::string& launcher);
    bool ask_launcher(Operation operation, const std::string& launcher);

    Spool& spool_;
    StackTable& stacks_;
    void (*count_call_)();
    std::string inserter_; // With the next, the paths of the launcher's sockets.
    std::string ignorer_;
    std::unordered_map<Fingerprint, bool, Fingerprint::Hash> answers_;
};

// Makes the waits that --wait-after asks for after this thread's last call. Call it without the
// recorder's lock, when that call has returned.
void insert_due_waits(bool through_driver = false);

} // namespace hazard
