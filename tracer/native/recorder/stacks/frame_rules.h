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

    // The return address's own place, where no other register can be.
    static constexpr std::int16_t kUntouched = -static_cast<std::int16_t>(sizeof(Word));

    Kind kind = Kind::Unusual;
    std::int16_t saved_frame_pointer = kUntouched; // From the frame's end.
    std::int32_t distance = 0;                     // From that pointer to the frame's end.
};

#ifdef __x86_64__

constexpr bool kHasFrameRules = true;

// The compiler's unwinder is linked in statically, and interprets .eh_frame for us. It has kept
// this entry point and its result unchanged since GCC 3, for the sake of older programs.
namespace libgcc {

// DWARF's numbers for the registers.
enum Register { kFramePointer = 6, kStackPointer = 7, kReturnAddress = 16, kRegisterCount = 18 };

// Where a register's value from the caller is. "Undefined" is the highest: 6, or from GCC 13 on, 7.
enum Whereabouts : char { kUntouched = 0, kInFrame = 1, kFirstUndefined = 6 };

struct UnwindRow {
    Word unused[2];
    std::int64_t end_offset;
    Word arguments_size;
    std::int64_t offsets[kRegisterCount];
    std::uint16_t end_register;
    std::uint16_t return_register;
    Whereabouts whereabouts[kRegisterCount];
};

// Null if no table covers the address.
const void* find_entry(Word address, Word (*bases)[3]) asm("_Unwind_Find_FDE");

// For an address that a table covers: at any other, libgcc reads the code there. Null if it takes
// an expression to find the frame's end, as in a signal's frame.
UnwindRow* find_row(Word address, UnwindRow* row) asm("__frame_state_for");

} // namespace libgcc

// The rule for the frame that a call will return into at this address.
inline FrameRule frame_rule_at(Word return_address) {
    using namespace libgcc;
    using Kind = FrameRule::Kind;
    const Word call = return_address - 1; // It may be its function's last instruction.
    Word bases[3];
    UnwindRow row{};
    if (find_entry(call, &bases) == nullptr) {
        return {Kind::Outermost};
    }
    if (find_row(call, &row) == nullptr || row.return_register != kReturnAddress) {
        return {Kind::Unusual};
    }
    if (row.whereabouts[kReturnAddress] >= kFirstUndefined) {
        return {Kind::Outermost};
    }
    const auto is_saved_at = [&](Register saved, std::int64_t offset) {
        return row.whereabouts[saved] == kInFrame && row.offsets[saved] == offset;
    };
    const bool keeps_frame_pointer = row.whereabouts[kFramePointer] == kUntouched;
    const FrameRule rule{row.end_register == kFramePointer ? Kind::EndsAboveFramePointer
                                                           : Kind::EndsAboveStackPointer,
                         keeps_frame_pointer
                             ? FrameRule::kUntouched
                             : static_cast<std::int16_t>(row.offsets[kFramePointer]),
                         static_cast<std::int32_t>(row.end_offset)};
    const bool ends_plainly =
        (row.end_register == kFramePointer || row.end_register == kStackPointer) &&
        rule.distance == row.end_offset && row.whereabouts[kStackPointer] == kUntouched;
    const bool saves_plainly =
        is_saved_at(kReturnAddress, -std::int64_t{sizeof(Word)}) &&
        (keeps_frame_pointer || is_saved_at(kFramePointer, rule.saved_frame_pointer));
    return ends_plainly && saves_plainly ? rule : FrameRule{Kind::Unusual};
}

#else

constexpr bool kHasFrameRules = false;

inline FrameRule frame_rule_at(Word) {
    return {FrameRule::Kind::Unusual};
}

#endif

} // namespace hazard
