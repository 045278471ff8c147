// Which of an operation's bytes are guarded.
#pragma once

#include "recorder/buffers.h"
#include "recorder/guards/pages.h"

namespace hazard::guards {

void place(Submission work, const Accesses& accesses, const BufferTable& buffers, Spool& spool);

// Ahead of a call that frees memory.
void lift_from_freed(const Accesses& accesses);

} // namespace hazard::guards
