// Running code that may crash without taking the host process with it.
#pragma once

#include <cstddef>

namespace hazard {

using IsolatedTask = void (*)(void* state);

// Runs `task` in a short-lived copy of this process and copies its `state` back, also when the
// task did not finish. Returns whether it finished.
bool run_isolated(IsolatedTask task, void* state, std::size_t state_size);

} // namespace hazard
