// Reads .eh_frame: DWARF's call frame information, with the Linux Standard Base's changes.
#include "recorder/stacks/frame_rules.h"

#include <optional>
#include <string_view>
#include <vector>

namespace hazard::unwind_tables {

struct Bases {
    void* text;
    void* data;
    void* function;
};

// From the compiler's runtime: the table entry that covers an address.
const std::uint8_t* find_entry(void* address, Bases* bases) asm("_Unwind_Find_FDE");

namespace {

constexpr std::uint64_t kFramePointer = 6;
constexpr std::uint64_t kStackPointer = 7;
constexpr std::uint64_t kReturnAddress = 16;
constexpr std::uint64_t kNoRegister = UINT64_MAX;
constexpr std::uint32_t kLongEntry = UINT32_MAX;

enum Instruction : std::uint8_t {
    Nop = 0x00,
    Advance1 = 0x02,
    Advance2 = 0x03,
    Advance4 = 0x04,
    OffsetExtended = 0x05,
    RestoreExtended = 0x06,
    Undefined = 0x07,
    SameValue = 0x08,
    InRegister = 0x09,
    RememberState = 0x0a,
    RestoreState = 0x0b,
    DefineEnd = 0x0c,
    DefineEndRegister = 0x0d,
    DefineEndOffset = 0x0e,
    DefineEndExpression = 0x0f,
    Expression = 0x10,
    OffsetExtendedSigned = 0x11,
    ArgumentsSize = 0x2e,
    // These three hold an operand in their low six bits.
    Advance = 0x40,
    Offset = 0x80,
    Restore = 0xc0,
};
constexpr std::uint8_t kOperandBits = 0x3f;

struct Bytes {
    const std::uint8_t* next;
    const std::uint8_t* end;

    template <class Number> Number fixed() {
        Number value;
        std::memcpy(&value, next, sizeof(value));
        next += sizeof(value);
        return value;
    }

    // LEB128: seven bits to a byte, the lowest first.
    std::uint64_t variable(bool is_signed = false) {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 63;) {
            const auto byte = fixed<std::uint8_t>();
            value |= std::uint64_t{byte & 0x7fu} << shift;
            shift += 7;
            if ((byte & 0x80) == 0) {
                return is_signed && (byte & 0x40) != 0 ? value | UINT64_MAX << shift : value;
            }
        }
        return value;
    }

    std::int64_t signed_variable() { return static_cast<std::int64_t>(variable(true)); }
    std::int64_t distance() { return static_cast<std::int64_t>(variable()); }

    Bytes block() {
        const std::uint64_t size = variable();
        next += size;
        return {next - size, next};
    }
};

std::optional<Bytes> entry_at(const std::uint8_t* start) {
    Bytes bytes{start, start};
    const auto size = bytes.fixed<std::uint32_t>();
    bytes.end = bytes.next + size;
    return size != kLongEntry ? std::optional(bytes) : std::nullopt;
}

// 0 for an encoding that has no fixed size.
std::size_t pointer_size(std::uint8_t encoding) {
    constexpr std::size_t kSizes[] = {8, 0, 2, 4, 8, 0, 0, 0};
    return kSizes[encoding % std::size(kSizes)];
}

// What the entries of many functions share.
struct Common {
    std::uint64_t code_unit;
    std::int64_t data_unit;
    std::size_t address_size;
    Bytes instructions;
};

// The size of a function's address, or 0 if a letter, such as a signal frame's S, is not handled.
std::size_t read_augmentation(std::string_view letters, Bytes data) {
    std::size_t address_size = sizeof(Word);
    for (const char letter : letters) {
        if (letter != 'R' && letter != 'P' && letter != 'L') {
            return 0;
        }
        const std::size_t size = pointer_size(data.fixed<std::uint8_t>());
        if (letter == 'R') {
            address_size = size;
        } else if (letter == 'P' && size == 0) {
            return 0;
        } else if (letter == 'P') {
            data.next += size;
        }
    }
    return address_size;
}

std::optional<Common> read_common(const std::uint8_t* start) {
    std::optional<Bytes> bytes = entry_at(start);
    if (!bytes || bytes->fixed<std::uint32_t>() != 0 || bytes->fixed<std::uint8_t>() > 3) {
        return std::nullopt;
    }
    const std::string_view letters = reinterpret_cast<const char*>(bytes->next);
    bytes->next += letters.size() + 1;
    if (letters.substr(0, 1) != "z") {
        return std::nullopt;
    }
    Common common{bytes->variable(), bytes->signed_variable(), 0, {}};
    if (bytes->variable() != kReturnAddress) {
        return std::nullopt;
    }
    common.address_size = read_augmentation(letters.substr(1), bytes->block());
    common.instructions = *bytes;
    return common.address_size != 0 ? std::optional(common) : std::nullopt;
}

// Where a register's value from the caller is.
struct Saved {
    enum class Where { Untouched, Lost, InFrame, Elsewhere };

    Where where = Where::Untouched;
    std::int64_t offset = 0;
};

struct Row {
    std::uint64_t end_register = kNoRegister;
    std::int64_t end_offset = 0;
    Saved frame_pointer;
    Saved stack_pointer;
    Saved return_address;

    Saved* find(std::uint64_t number) {
        return number == kFramePointer    ? &frame_pointer
               : number == kStackPointer  ? &stack_pointer
               : number == kReturnAddress ? &return_address
                                          : nullptr;
    }
};

// Runs a function's instructions up to one address.
class Interpreter {
  public:
    Interpreter(const Common& common, Word function) : common_(common), address_(function) {}

    std::optional<Row> row_before(Word address, Bytes instructions) {
        const bool started = run(common_.instructions, address);
        first_row_ = row_;
        return started && run(instructions, address) ? std::optional(row_) : std::nullopt;
    }

  private:
    bool run(Bytes bytes, Word limit) {
        bool understood = true;
        while (understood && bytes.next < bytes.end && address_ < limit) {
            const auto code = bytes.fixed<std::uint8_t>();
            understood = run_packed(code, bytes) || run_on_place(code, bytes) ||
                         run_on_end(code, bytes) || run_on_register(code, bytes);
        }
        return understood;
    }

    // Each of these four returns whether the instruction was one of its own.
    bool run_packed(std::uint8_t code, Bytes& bytes) {
        const std::uint64_t operand = code & kOperandBits;
        switch (code & ~kOperandBits) {
        case Advance:
            return advance(operand);
        case Offset:
            return save_in_frame(operand, bytes.distance());
        case Restore:
            return restore(operand);
        default:
            return false;
        }
    }

    bool run_on_place(std::uint8_t code, Bytes& bytes) {
        switch (code) {
        case Advance1:
            return advance(bytes.fixed<std::uint8_t>());
        case Advance2:
            return advance(bytes.fixed<std::uint16_t>());
        case Advance4:
            return advance(bytes.fixed<std::uint32_t>());
        case RememberState:
            remembered_.push_back(row_);
            return true;
        case RestoreState:
            return recall();
        case ArgumentsSize:
            bytes.variable();
            return true;
        default:
            return code == Nop;
        }
    }

    bool run_on_end(std::uint8_t code, Bytes& bytes) {
        if (code == DefineEnd || code == DefineEndRegister) {
            row_.end_register = bytes.variable();
        }
        if (code == DefineEnd || code == DefineEndOffset) {
            row_.end_offset = bytes.distance();
        }
        if (code == DefineEndExpression) {
            row_.end_register = kNoRegister;
            bytes.block();
        }
        return code >= DefineEnd && code <= DefineEndExpression;
    }

    bool run_on_register(std::uint8_t code, Bytes& bytes) {
        const std::uint64_t number = bytes.variable();
        switch (code) {
        case OffsetExtended:
            return save_in_frame(number, bytes.distance());
        case OffsetExtendedSigned:
            return save_in_frame(number, bytes.signed_variable());
        case RestoreExtended:
            return restore(number);
        case Undefined:
            return save(number, {Saved::Where::Lost});
        case SameValue:
            return save(number, {Saved::Where::Untouched});
        case InRegister:
            bytes.variable();
            return save(number, {Saved::Where::Elsewhere});
        case Expression:
            bytes.block();
            return save(number, {Saved::Where::Elsewhere});
        default:
            return false;
        }
    }

    bool advance(std::uint64_t units) {
        address_ += units * common_.code_unit;
        return true;
    }

    bool save(std::uint64_t number, Saved saved) {
        if (Saved* followed = row_.find(number)) {
            *followed = saved;
        }
        return true;
    }

    bool save_in_frame(std::uint64_t number, std::int64_t units) {
        return save(number, {Saved::Where::InFrame, units * common_.data_unit});
    }

    bool restore(std::uint64_t number) {
        const Saved* first = first_row_.find(number);
        return first == nullptr || save(number, *first);
    }

    bool recall() {
        if (remembered_.empty()) {
            return false;
        }
        row_ = remembered_.back();
        remembered_.pop_back();
        return true;
    }

    const Common& common_;
    Word address_;
    Row row_;
    Row first_row_;
    std::vector<Row> remembered_;
};

std::optional<Row> read_row(const std::uint8_t* entry, Word function, Word return_address) {
    std::optional<Bytes> bytes = entry_at(entry);
    if (!bytes) {
        return std::nullopt;
    }
    const std::uint8_t* link = bytes->next;
    const std::optional<Common> common = read_common(link - bytes->fixed<std::uint32_t>());
    if (!common) {
        return std::nullopt;
    }
    bytes->next += 2 * common->address_size; // The function's start and length.
    bytes->block();
    return Interpreter(*common, function).row_before(return_address, *bytes);
}

FrameRule rule_of(const Row& row) {
    using Where = Saved::Where;
    if (row.return_address.where == Where::Lost) {
        return {FrameRule::Kind::Outermost};
    }
    const Saved& saved = row.frame_pointer;
    const FrameRule rule{row.end_register == kFramePointer ? FrameRule::Kind::EndsAboveFramePointer
                                                           : FrameRule::Kind::EndsAboveStackPointer,
                         saved.where == Where::InFrame ? static_cast<std::int16_t>(saved.offset)
                                                       : FrameRule::kUntouched,
                         static_cast<std::int32_t>(row.end_offset)};
    const bool ends_plainly =
        (row.end_register == kFramePointer || row.end_register == kStackPointer) &&
        rule.distance == row.end_offset && row.stack_pointer.where == Where::Untouched;
    const bool returns_plainly = row.return_address.where == Where::InFrame &&
                                 row.return_address.offset == -std::int64_t{sizeof(Word)};
    const bool saves_plainly =
        saved.where == Where::Untouched ||
        (saved.where == Where::InFrame && saved.offset == rule.saved_frame_pointer);
    return ends_plainly && returns_plainly && saves_plainly ? rule : FrameRule{};
}

} // namespace
} // namespace hazard::unwind_tables

namespace hazard {

FrameRule frame_rule_at(Word return_address) {
    using namespace unwind_tables;
    // The call may be its function's last instruction.
    Bases bases{};
    const std::uint8_t* entry = find_entry(reinterpret_cast<void*>(return_address - 1), &bases);
    if (entry == nullptr) {
        return {FrameRule::Kind::Outermost};
    }
    const std::optional<Row> row = read_row(entry, to_word(bases.function), return_address);
    return row ? rule_of(*row) : FrameRule{};
}

} // namespace hazard
