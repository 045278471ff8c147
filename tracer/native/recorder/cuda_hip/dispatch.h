// The way of every call into a runtime, whether it was linked or looked up.
#pragma once

#include <string_view>

#include "recorder/cuda_hip/call.h"

namespace hazard::runtime {

struct Hook {
    RuntimeFunction function;
    void (*action)(RuntimeCall&);
};

// Null for a function that has none.
const Hook* find_hook(std::string_view name);

Word dispatch(const Hook& hook, AnyFunction original, RuntimeCall::Words&& arguments);
Word dispatch(const Hook& hook, HiddenFunction& hidden, const void* caller,
              RuntimeCall::Words&& arguments);

// What a runtime or a library on it calls from within is how it does the work, not more work.
bool is_inside_runtime();

} // namespace hazard::runtime
