// The length of an x86-64 instruction, and the part of it that depends on its own address.
#pragma once

#include <string_view>

#include "common/arguments.h"

namespace hazard {

class MachineInstruction {
  public:
    explicit MachineInstruction(const std::uint8_t* address) : start(address), end(address) {
        const char form = read_opcode();
        is_known = form != '-';
        if (std::string_view("mBZg").find(form) != std::string_view::npos) {
            read_operand();
        }
        if (form == 'j' || form == 'J') {
            distance = end;
            is_branch = true;
            is_short = form == 'j';
        }
        end += immediate_size(form);
    }

    // What `distance` leads to.
    Word target() const {
        std::int32_t value = static_cast<std::int8_t>(*distance);
        if (!is_short) {
            std::memcpy(&value, distance, sizeof(value));
        }
        return to_word(end) + static_cast<Word>(value);
    }

    bool is_call() const { return *opcode == 0xe8 ? is_branch : is_in_group(0xff, 2); }

    bool is_padding() const {
        return *opcode == 0x90 || *opcode == 0xcc || (*opcode == 0x0f && opcode[1] == 0x1f);
    }

    const std::uint8_t* start;
    const std::uint8_t* end;
    const std::uint8_t* opcode = nullptr;   // The first byte after the prefixes.
    const std::uint8_t* distance = nullptr; // From `end` to a branch's target or to an operand.
    bool is_known = false;
    bool is_branch = false;
    bool is_short = false; // The distance is one byte, not four.

  private:
    // What follows each opcode of one byte:
    //   .  nothing          m  an operand            p  it is a prefix    -  not known
    //   b  one byte         B  an operand and b      j  a short distance  w  two bytes
    //   z  two or four      Z  an operand and z      J  a long distance   v  two, four or eight
    //   g  an operand, and b or z if it is a test
    static constexpr std::string_view kForms = "mmmmbz--mmmmbz--mmmmbz--mmmmbz--"
                                               "mmmmbzp-mmmmbzp-mmmmbzp-mmmmbzp-"
                                               "pppppppppppppppp................"
                                               "---mppppzZbB....jjjjjjjjjjjjjjjj"
                                               "BZ-Bmmmmmmmmmmmm..........-....."
                                               "----....bz......bbbbbbbbvvvvvvvv"
                                               "BBw.--BZ-.w..b-.mmmm---.mmmmmmmm"
                                               "--------JJ-j----p-pp..gg......mm";

    char read_opcode() {
        for (; kForms[*end] == 'p'; ++end) {
            is_narrow_ |= *end == 0x66;
            is_wide_ = (*end & 0xf8) == 0x48;
        }
        opcode = end++;
        switch (*opcode) {
        case 0x0f:
            return *end == 0x38 ? read_in_map(2, 1)
                                : read_in_map(*end == 0x3a ? 3 : 1, *end == 0x3a);
        case 0xc5: // VEX, in its short and long forms, and EVEX.
            return read_in_map(1, 1);
        case 0xc4:
            return read_in_map(*end & 0x1f, 2);
        case 0x62:
            return read_in_map(*end & 7, 3);
        default:
            return kForms[*opcode];
        }
    }

    char read_in_map(int map, int skipped) {
        end += skipped;
        const char byte = static_cast<char>(*end++);
        const auto is_among = [&](std::string_view all) { return all.find(byte) != all.npos; };
        if (map != 1) {
            return map == 3 ? 'B' : 'm';
        }
        if ((byte & 0xf0) == 0x80) {
            return 'J';
        }
        if ((byte & 0xf8) == 0xc8 || is_among("\x05\x0b\x31\x77\xa2")) {
            return '.';
        }
        return is_among("\x70\x71\x72\x73\xa4\xac\xba\xc2\xc4\xc5\xc6") ? 'B' : 'm';
    }

    void read_operand() {
        const int mode = *end >> 6;
        int base = *end++ & 7;
        if (mode == 0 && base == 5) {
            distance = end;
        } else if (mode != 3 && base == 4) {
            base = *end++ & 7;
        }
        end += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    }

    bool is_in_group(int group, int member) const {
        return *opcode == group && (opcode[1] >> 3 & 7) == member;
    }

    int immediate_size(char form) const {
        const int full = is_narrow_ && !is_wide_ ? 2 : 4;
        switch (form) {
        case 'b':
        case 'B':
        case 'j':
            return 1;
        case 'w':
            return 2;
        case 'J':
            return 4;
        case 'z':
        case 'Z':
            return full;
        case 'v':
            return is_wide_ ? 8 : full;
        default:
            return is_in_group(0xf6, 0) ? 1 : is_in_group(0xf7, 0) ? full : 0;
        }
    }

    bool is_narrow_ = false;
    bool is_wide_ = false;
};

// Whether the function has a direct jump or call to an address that `is_wanted` accepts, or an
// instruction that is not known.
template <class Test> bool may_branch_to(Word start, Word end, Test is_wanted) {
    for (Word next = start; next < end;) {
        const MachineInstruction instruction(reinterpret_cast<const std::uint8_t*>(next));
        if (!instruction.is_known || (instruction.is_branch && is_wanted(instruction.target()))) {
            return true;
        }
        next = to_word(instruction.end);
    }
    return false;
}

} // namespace hazard
