// The questions that the recorder puts to CUDA's driver. None waits for the GPU, and unlike the
// runtime, the driver keeps no last error that they could change.
#pragma once

#include <atomic>

#include "common/arguments.h"

namespace hazard::runtime {

// A function of the driver, once the program has loaded that. Never use it under the recorder's
// lock: it calls the loader.
class DriverFunction {
  public:
    constexpr explicit DriverFunction(const char* name) : name_(name) {}

    bool exists();

    // The driver's status, or -1 if it lacks the function.
    template <class... Words> int status_of(Words... words) {
        return exists() ? static_cast<int>(Arguments{{words...}}.forward(function_)) : -1;
    }

    // Returns whether the call succeeded.
    template <class... Words> bool operator()(Words... words) { return status_of(words...) == 0; }

  private:
    const char* name_;
    std::atomic<AnyFunction> function_{nullptr};
    std::atomic<bool> is_settled_{false};
};

// Calls another function of the runtime that `callee` is in, and returns whether it succeeded. HIP
// overwrites the thread's last error even then, so do it ahead of the program's own call. Never use
// it under the recorder's lock.
bool ask_runtime(const void* callee, const char* name, const Arguments& arguments);

// Makes the device of this thread's context its current one. The driver is asked each time,
// because a static cudart also changes the context through calls that have no public name.
void follow_current_context();

} // namespace hazard::runtime
