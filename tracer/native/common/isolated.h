// Running code that may crash without taking the host process with it.
#pragma once

#include <atomic>
#include <cstddef>

#include "common/arguments.h"

// True in the copy, where no hook may act: the spool is mapped there too. It is exported so that
// the recorder and the simulator share one flag.
HAZARD_EXPORT std::atomic<bool> hazard_is_isolated;

namespace hazard {

using IsolatedTask = void (*)(void* state);

// Runs `task` in a short-lived copy of this process and copies its `state` back, also when the
// task did not finish. Returns whether it finished.
bool run_isolated(IsolatedTask task, void* state, std::size_t state_size);

} // namespace hazard
