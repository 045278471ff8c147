// Gives out a trampoline in place of a GPU function that a program has looked up.
#pragma once

#include <string_view>

#include "common/arguments.h"

namespace hazard::runtime {

// A function that is recorded as `name` and calls `original`. If `name` has no hook, a call to it
// is a stated gap. Returns `original` where there is nothing to record.
Word bind(std::string_view name, Word original);

// Where a call to that trampoline goes.
Word route_bound(std::size_t index);

} // namespace hazard::runtime
