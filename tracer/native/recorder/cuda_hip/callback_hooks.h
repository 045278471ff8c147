// The host callbacks inside captured graphs.
#pragma once

#include "recorder/cuda_hip/call.h"

namespace hazard::runtime {

// Records that a launch will run the callback on that queue. Call it ahead of the launch.
void announce_captured(Recorder& recorder, CapturedCallback& captured, Queue& queue,
                       const Origin& origin);

// Makes a call that submits callbacks. One that runs inside it has not been waited for.
bool forward_submission(RuntimeCall& call);

} // namespace hazard::runtime
