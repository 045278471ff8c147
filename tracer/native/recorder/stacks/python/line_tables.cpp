#include "recorder/stacks/python/line_tables.h"

namespace hazard::python {
namespace {

constexpr unsigned kStartsEntry = 0x80;
constexpr unsigned kOneLineForm = 10; // It and the next two advance by 0, 1 and 2 lines.
constexpr unsigned kNoColumnsForm = 13;
constexpr unsigned kLongForm = 14;
constexpr unsigned kNoLocationForm = 15;

// Six bits to a byte, lowest first. The lowest bit of all is the sign.
std::int64_t signed_number(std::string_view bytes) {
    constexpr unsigned kContinues = 0x40;
    std::int64_t value = 0;
    unsigned shift = 0;
    for (const char letter : bytes.substr(0, 6)) {
        const auto byte = static_cast<std::uint8_t>(letter);
        value |= std::int64_t{byte & (kContinues - 1)} << shift;
        shift += 6;
        if ((byte & kContinues) == 0) {
            break;
        }
    }
    return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

} // namespace

// Each pair is a number of bytes of code, and the change of line ahead of them.
std::optional<std::int64_t> line_in_pairs(std::string_view table, std::int64_t instruction) {
    constexpr std::int8_t kNoLine = -128;
    std::int64_t line = 0;
    std::int64_t end = 0;
    for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
        const auto change = static_cast<std::int8_t>(table[at + 1]);
        end += static_cast<std::uint8_t>(table[at]);
        line += change != kNoLine ? change : 0;
        if (2 * instruction < end) {
            return change != kNoLine ? std::optional(line) : std::nullopt;
        }
    }
    return std::nullopt;
}

// An entry's first byte has its form, and the number of its instructions less one.
std::optional<std::int64_t> line_in_locations(std::string_view table, std::int64_t instruction) {
    std::int64_t line = 0;
    std::int64_t end = 0;
    for (std::size_t at = 0; at < table.size(); ++at) {
        const unsigned byte = static_cast<std::uint8_t>(table[at]);
        if ((byte & kStartsEntry) == 0) {
            continue;
        }
        const unsigned form = byte >> 3 & 15;
        if (form == kNoColumnsForm || form == kLongForm) {
            line += signed_number(table.substr(at + 1));
        } else if (form >= kOneLineForm && form < kNoColumnsForm) {
            line += form - kOneLineForm;
        }
        end += (byte & 7) + 1;
        if (instruction < end) {
            return form != kNoLocationForm ? std::optional(line) : std::nullopt;
        }
    }
    return std::nullopt;
}

} // namespace hazard::python
