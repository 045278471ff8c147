// Which of an operation's bytes are guarded.
#pragma once

#include "recorder/core/buffers.h"
#include "recorder/core/queues.h"
#include "recorder/host/guards/pages.h"

namespace hazard::guards {

// Managed memory is ordered as a device's is, so it is in use even when the host's side is done.
void place(const Queue& queue, EventNumber work, const Accesses& accesses, bool host_side_is_done,
           const BufferTable& buffers, Spool& spool);

// Ahead of a call that frees memory.
void lift_from_freed(const Accesses& accesses);

} // namespace hazard::guards
