// The two ways in which the recorder takes part in changing a run. Both are off unless asked for.
//
// With `run --wait-after`, it waits after the operations that the launcher picks. Under `prove`, it
// tells the simulated GPU of each call, so that held work goes on at the right moment.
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
        if (!launcher_.empty()) {
            consider_waiting(operation, queue);
        }
    }

  private:
    void consider_waiting(Operation operation, const Queue& queue);
    bool ask_launcher(Operation operation);

    Spool& spool_;
    StackTable& stacks_;
    void (*count_call_)();
    std::string launcher_; // The path of its socket.
    std::unordered_map<Fingerprint, bool, Fingerprint::Hash> answers_;
};

// Makes the waits that --wait-after asks for after this thread's last call. Call it without the
// recorder's lock, when that call has returned.
void insert_due_waits(bool through_driver = false);

} // namespace hazard
