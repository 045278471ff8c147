// NCCL and RCCL.
#pragma once

#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {

// The all-reduces between a group's start and end are the parts of one.
inline thread_local int group_depth = 0;
inline thread_local EventNumber group_first_part = 0;

inline void begin_group(RuntimeCall& call) {
    group_depth += call.forward() ? 1 : 0;
}

inline void end_group(RuntimeCall& call) {
    call.forward();
    if (group_depth > 0 && --group_depth == 0) {
        group_first_part = 0;
    }
}

// Both libraries have the same symbols, so the call belongs to whichever runtime is in use.
inline void all_reduce(RuntimeCall& call) {
    static constexpr RuntimeFunction kRccl("ncclAllReduce", Layer::Hip);
    constexpr std::size_t kElementSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2}; // By ncclDataType_t.
    const auto type = static_cast<std::size_t>(call.integer(3));
    const Word size = call.words[2] * (type < std::size(kElementSizes) ? kElementSizes[type] : 1);
    with_recorder([&](Recorder& recorder) {
        call.function = recorder.streams.layer_in_use == Layer::Hip ? &kRccl : call.function;
    });
    StreamWork work(call, Operation::AllReduce, {call.words[6]});
    work.spans = {{call.pointer(0), size, Mode::Read, Side::Device},
                  {call.pointer(1), size, Mode::Write, Side::Device}};
    const EventNumber number = work.submit(group_first_part);
    if (group_depth > 0 && group_first_part == 0) {
        group_first_part = number;
    }
}

} // namespace hazard::runtime
