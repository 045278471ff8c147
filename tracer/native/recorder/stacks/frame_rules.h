// How to step from one stack frame to its caller's, as the unwind tables of x86-64 say.
#pragma once

#include "common/arguments.h"

namespace hazard {

// A frame ends at the stack pointer's value before the call. Its return address lies just below.
struct FrameRule {
    enum class Kind : std::uint8_t {
        Unusual, // It takes more than this struct can say: a signal's frame, a realigned one.
        Outermost,
        EndsAboveStackPointer,
        EndsAboveFramePointer,
    };

    // The return address's own place, which is always safe to read.
    static constexpr std::int16_t kUntouched = -static_cast<std::int16_t>(sizeof(Word));

    Kind kind = Kind::Unusual;
    std::int16_t saved_frame_pointer = kUntouched; // From the frame's end.
    std::int32_t distance = 0;                     // From that pointer to the frame's end.
};

// The rule for the frame that a call will return into at this address.
FrameRule frame_rule_at(Word return_address);

} // namespace hazard
