// The recorder hands the runtime a wrapper of its own in place of each host callback.
#pragma once

#include "common/arguments.h"

namespace hazard::standin {

// The program's own function, given a callback's function and data. The data of the recorder's
// wrappers starts with it.
const void* unwrapped(Word function, const void* data);

} // namespace hazard::standin
