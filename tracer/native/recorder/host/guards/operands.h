// Which bytes an x86-64 instruction touches. A fault names only the first that it could not.
#pragma once

#include <ucontext.h>

#include "recorder/host/guards/pages.h"

namespace hazard::guards {

constexpr int kRegisters[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15};

// The prefix that selects among the vector instructions of one opcode, as VEX numbers them.
enum class Variant { None, Prefix66, PrefixF3, PrefixF2 };

// It reads no byte that the processor has not: it stops at the first that it does not know.
class Instruction {
  public:
    explicit Instruction(const greg_t* registers)
        : registers_(registers), next_(reinterpret_cast<const std::uint8_t*>(registers[REG_RIP])) {}

    // Empty if it is not known.
    Bytes operand() {
        const Word width = read_opcode();
        const Word start = width != 0 ? read_address(width) : 0;
        return {start, start + width};
    }

  private:
    // These return the operand's width, or 0.
    Word read_opcode() {
        unsigned byte = *next_++;
        for (; byte == 0x66 || byte == 0xf2 || byte == 0xf3 || byte == 0xf0; byte = *next_++) {
            variant_ = byte == 0x66   ? Variant::Prefix66
                       : byte == 0xf3 ? Variant::PrefixF3
                       : byte == 0xf2 ? Variant::PrefixF2
                                      : variant_;
        }
        if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
            return byte == 0x62 ? read_evex() : read_vex(byte == 0xc4);
        }
        if ((byte & 0xf0) == 0x40) {
            is_wide_ = (byte & 8) != 0;
            extensions_ = byte & 3;
            byte = *next_++;
        }
        return byte == 0x0f ? two_byte_width(*next_++, 16) : one_byte_width(byte);
    }

    Word read_vex(bool is_long) {
        const unsigned first = is_long ? *next_++ : 0xe1;
        const unsigned second = *next_++;
        extensions_ = ~first >> 5 & 3;
        is_wide_ = is_long && (second & 0x80) != 0;
        variant_ = static_cast<Variant>(second & 3);
        return (first & 0x1f) == 1 ? two_byte_width(*next_++, (second & 4) != 0 ? 32 : 16) : 0;
    }

    // With a mask or a broadcast, it touches less than a vector.
    Word read_evex() {
        const unsigned first = *next_++;
        const unsigned second = *next_++;
        const unsigned third = *next_++;
        extensions_ = ~first >> 5 & 3;
        is_wide_ = (second & 0x80) != 0;
        variant_ = static_cast<Variant>(second & 3);
        scales_displacement_ = true;
        const bool is_plain = (first & 0x0f) == 1 && (third & 0x17) == 0;
        return is_plain ? two_byte_width(*next_++, Word{16} << (third >> 5 & 3)) : 0;
    }

    Word one_byte_width(unsigned opcode) const {
        const bool is_arithmetic =
            (opcode < 0x40 && (opcode & 7) < 4) || (opcode >= 0x80 && opcode <= 0x87);
        const bool is_move = (opcode >= 0x88 && opcode <= 0x8b) || (opcode | 1) == 0xc7;
        if (!is_arithmetic && !is_move) {
            return 0;
        }
        return (opcode & 1) == 0 ? 1 : is_wide_ ? 8 : variant_ == Variant::Prefix66 ? 2 : 4;
    }

    Word two_byte_width(unsigned opcode, Word vector) const {
        const auto is_among = [&](std::initializer_list<unsigned> opcodes) {
            return std::find(opcodes.begin(), opcodes.end(), opcode) != opcodes.end();
        };
        const bool is_single = variant_ == Variant::PrefixF3;
        if (is_among({0x10, 0x11, 0x28, 0x29, 0x2b, 0x58, 0x59, 0x5c, 0x5e})) { // On floats.
            return is_single ? 4 : variant_ == Variant::PrefixF2 ? 8 : vector;
        }
        if (is_among({0x6f, 0x7f, 0xe7})) { // Moves of integers.
            return variant_ == Variant::None ? 8 : vector;
        }
        if (is_among({0x6e, 0x7e, 0xd6})) { // Moves of one integer.
            return is_wide_ || is_single || opcode == 0xd6 ? 8 : 4;
        }
        return is_among({0xb7, 0xbf}) ? 2 : 0; // Moves that extend.
    }

    Word value_of(unsigned number) const {
        return static_cast<Word>(registers_[kRegisters[number]]);
    }

    // An address relative to the instruction comes out wrong, and is then not believed.
    Word read_address(Word width) {
        const unsigned mode = *next_ >> 6;
        unsigned base = *next_++ & 7;
        Word address = 0;
        if (mode == 3) {
            return 0;
        }
        if (base == 4) {
            const unsigned index = (*next_ >> 3 & 7) | (extensions_ & 2) << 2;
            address = index != 4 ? value_of(index) << (*next_ >> 6) : 0;
            base = *next_++ & 7;
        }
        const bool has_base = mode != 0 || base != 5;
        address += has_base ? value_of(base | (extensions_ & 1) << 3) : 0;
        if (mode == 1) {
            const auto short_displacement = static_cast<Word>(static_cast<std::int8_t>(*next_));
            return address + short_displacement * (scales_displacement_ ? width : 1);
        }
        std::int32_t displacement = 0;
        if (mode == 2 || !has_base) {
            std::memcpy(&displacement, next_, sizeof(displacement));
        }
        return address + static_cast<Word>(displacement);
    }

    const greg_t* registers_;
    const std::uint8_t* next_;
    Variant variant_ = Variant::None;
    bool is_wide_ = false;
    bool scales_displacement_ = false;
    unsigned extensions_ = 0; // The fourth bits of the index's and the base's numbers.
};

// All of the operand, for the common moves and arithmetic. For any other, the one byte.
inline Bytes touched_by(const ucontext_t& interrupted, Word faulting_address) {
    const Bytes operand = Instruction(interrupted.uc_mcontext.gregs).operand();
    return operand.holds(faulting_address) ? operand
                                           : Bytes{faulting_address, faulting_address + 1};
}

} // namespace hazard::guards
