// The allocations that a launch's arguments point into.
#pragma once

#include "common/arguments.h"
#include "recorder/cuda_hip/graphs.h"
#include "recorder/cuda_hip/kernels/layout.h"

namespace hazard::kernels {

struct Launch {
    Word kernel;
    Word stream;
    const char* const* values; // The address of each argument,
    const Word* extra;         // or else a list that names them packed into one buffer.
};

// Each reaches from the pointer to the end of its allocation: a kernel's extent is not known.
Spans pointed_to(const Launch& launch, const Layout& layout, const BufferTable& buffers);

} // namespace hazard::kernels
