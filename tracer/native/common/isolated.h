// Running code that may crash without taking the host process with it.
#pragma once

#include <atomic>

#include "common/arguments.h"

// True in the copy, where no hook may act: the spool is mapped there too. It is exported so that
// the recorder and the simulator share one flag.
HAZARD_EXPORT std::atomic<bool> hazard_is_isolated;

namespace hazard {

using IsolatedTask = void (*)(void* state);

// Runs `task` in a short-lived copy of this process and copies its `state` back, also when the
// task did not finish.
void run_isolated(IsolatedTask task, void* state, std::size_t size);

} // namespace hazard
