// PyTorch polls each collective's event from a thread of its own, ten times a second. The program
// learns nothing from that, so to count it as the host's wait would hide a missing work.wait().
//
// It does let PyTorch drop the collective's tensors. So it is put off until such a block is freed,
// or until the event gets another use. Use this under the recorder's lock.
#pragma once

#include <map>

#include "recorder/core/recorder.h"
#include "recorder/cuda_hip/function.h"

namespace hazard::pytorch {

class WatchdogQueries {
  public:
    void put_off(const void* event, const RuntimeFunction* function) { queries_[event] = function; }

    void record(Recorder& recorder, const void* handle) {
        if (const auto query = queries_.extract(handle)) {
            const GpuEvent& event = recorder.queues.gpu_event(handle);
            recorder.leave_wait(
                recorder.enter_wait(ordering_event(Operation::EventSynchronize, nullptr, &event),
                                    event.clock, {query.mapped(), Operation::EventSynchronize}));
        }
    }

    void record_all(Recorder& recorder) {
        while (!queries_.empty()) {
            record(recorder, queries_.begin()->first);
        }
    }

  private:
    std::map<const void*, const RuntimeFunction*> queries_;
};

// Never destroyed: tensors are freed by exit handlers.
inline WatchdogQueries& watchdog_queries() {
    static auto* const queries = new WatchdogQueries;
    return *queries;
}

} // namespace hazard::pytorch
