// Which bytes an x86-64 instruction touches. A fault names only the first that it could not.
#pragma once

#include <ucontext.h>

#include "recorder/host/guards/pages.h"

namespace hazard::guards {

// All of the operand, for the common moves and arithmetic. For any other, the one byte.
Bytes touched_by(const ucontext_t& interrupted, Word faulting_address);

} // namespace hazard::guards
