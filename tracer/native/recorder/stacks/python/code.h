// What a code object says of its function. None of that changes while a frame runs it.
#pragma once

#include <optional>

#include "recorder/stacks/python/reader.h"
#include "recorder/support/hash.h"

namespace hazard::python {

struct SourcePlace {
    std::string function;
    std::string file;
    std::uint32_t first_line = 0;
    std::uint32_t line = 0; // 0 if it has none.
};

constexpr std::size_t kLongestFunction = 256;
constexpr std::size_t kLongestFile = 1024;
constexpr std::size_t kLongestLineTable = 1 << 24;

// As UTF-8. A byte of a file's name that was not valid in it becomes that byte again.
inline void append_character(std::uint32_t character, std::string& text) {
    const bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff;
    if (character < 0x80 || is_escaped_byte) {
        text += static_cast<char>(character);
        return;
    }
    unsigned following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    text += static_cast<char>(0xff80u >> following | character >> 6 * following);
    while (following-- > 0) {
        text += static_cast<char>(0x80 | (character >> 6 * following & 0x3f));
    }
}

inline std::string read_text(Reader& reader, Word text, std::size_t most) {
    const auto [bytes, width] = reader.str_object(text, most);
    std::string encoded;
    for (std::size_t at = 0; at < bytes.size() && encoded.size() < most; at += width) {
        std::uint32_t character = 0;
        std::memcpy(&character, bytes.data() + at, width);
        append_character(character, encoded);
    }
    return encoded;
}

// Six bits to a byte, lowest first. The lowest bit of all is the sign.
inline std::int64_t signed_number(std::string_view bytes) {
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

// These two give an instruction's line, counted from the code's first. Some have none.
//
// In 3.10, each pair is a number of bytes of code, and the change of line ahead of them.
inline std::optional<std::int64_t> line_in_pairs(std::string_view table, std::int64_t instruction) {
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

// From 3.11, an entry's first byte has its form, and the number of its instructions less one.
inline std::optional<std::int64_t> line_in_locations(std::string_view table,
                                                     std::int64_t instruction) {
    constexpr unsigned kStartsEntry = 0x80;
    constexpr unsigned kOneLineForm = 10; // It and the next two advance by 0, 1 and 2 lines.
    constexpr unsigned kNoColumnsForm = 13;
    constexpr unsigned kLongForm = 14;
    constexpr unsigned kNoLocationForm = 15;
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

// `instruction` counts two-byte instructions, and is -1 before the first.
inline SourcePlace source_place(Reader& reader, Word code, std::int32_t instruction) {
    const CodeLayout& fields = reader.layout.code;
    const std::int64_t first = std::max(reader.at<std::int32_t>(code, fields.first_line), 0);
    const auto decode = fields.instructions == 0 ? line_in_pairs : line_in_locations;
    const std::optional<std::int64_t> distance = decode(
        reader.bytes_object(reader.at(code, fields.line_table), kLongestLineTable), instruction);
    const std::int64_t line =
        distance ? std::clamp<std::int64_t>(first + *distance, 0, INT32_MAX) : 0;
    return {read_text(reader, reader.at(code, fields.name), kLongestFunction),
            read_text(reader, reader.at(code, fields.file), kLongestFile),
            static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(line)};
}

// A fingerprint of all that `source_place` depends on. The object's address would not do: programs
// that generate code get the same one again and again.
inline Fingerprint identify_place(Reader& reader, Word code, std::int32_t instruction) {
    const CodeLayout& fields = reader.layout.code;
    Fingerprint print;
    const auto add = [&](std::string_view bytes) { print.add_bytes(bytes.data(), bytes.size()); };
    add(reader.str_object(reader.at(code, fields.name), kLongestFunction).bytes);
    add(reader.str_object(reader.at(code, fields.file), kLongestFile).bytes);
    add(reader.bytes_object(reader.at(code, fields.line_table), kLongestLineTable));
    print.add(reader.at<std::uint32_t>(code, fields.first_line),
              static_cast<std::uint32_t>(instruction));
    return print;
}

} // namespace hazard::python
