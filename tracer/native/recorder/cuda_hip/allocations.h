// How memory that a runtime's call has given out becomes a buffer.
#pragma once

#include "recorder/cuda_hip/call.h"

namespace hazard::runtime {

// It is named for the call, and lies on the current device.
TrackedBuffer describe_allocation(const RuntimeCall& call, const char* base, std::size_t size,
                                  Memory memory);

void record_allocation(Recorder& recorder, const RuntimeCall& call,
                       const TrackedBuffer& allocation);

} // namespace hazard::runtime
