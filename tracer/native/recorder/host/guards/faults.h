// What a fault on a guarded page leads to.
#pragma once

#include "recorder/host/guards/pages.h"

namespace hazard::guards {

// If a guard forbids the touch, records it with this thread's stack, lets it go ahead from now on,
// and returns true.
bool record_if_forbidden(const Touch& touch);

} // namespace hazard::guards
