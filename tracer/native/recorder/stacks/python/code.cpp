#include "recorder/stacks/python/code.h"

#include <algorithm>

#include "recorder/stacks/python/line_tables.h"

namespace hazard::python {
namespace {

constexpr Word kBytesFlag = Word{1} << 27;
constexpr Word kTextFlag = Word{1} << 28;
constexpr std::size_t kLongestFunction = 256;
constexpr std::size_t kLongestFile = 1024;
constexpr std::size_t kLongestLineTable = 1 << 24;

// As UTF-8. A byte of a file's name that was not valid in it becomes that byte again.
void append_character(std::uint32_t character, std::string& text) {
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

} // namespace

bool Code::has_type_flag(Word object, Word flag) {
    return (reader_.at(reader_.at(object, layout_.type()), layout_.type_flags()) & flag) != 0;
}

// A subclass of str keeps its characters elsewhere, and is taken for empty.
Code::Characters Code::characters(Word field, std::size_t most) {
    const Word text = reader_.at(object_, field);
    reader_.expect(has_type_flag(text, kTextFlag));
    const auto flags =
        reader_.at<std::uint32_t>(text, layout_.text_flags()) >> layout_.text.kind_shift;
    const std::size_t width = flags & 7;
    const bool is_compact = (flags & 8) != 0;
    const bool is_ascii = (flags & 16) != 0;
    if (!is_compact || !reader_.expect(width == 1 || width == 2 || width == 4)) {
        return {"", 1};
    }
    const std::size_t length = std::min(reader_.at(text, layout_.length()), most);
    const Word start = text + (is_ascii ? layout_.text.ascii_size : layout_.text.compact_size);
    return {reader_.bytes(start, length * width), width};
}

std::string Code::text(Word field, std::size_t most) {
    const auto [bytes, width] = characters(field, most);
    std::string encoded;
    for (std::size_t at = 0; at < bytes.size() && encoded.size() < most; at += width) {
        std::uint32_t character = 0;
        std::memcpy(&character, bytes.data() + at, width);
        append_character(character, encoded);
    }
    return encoded;
}

std::string_view Code::line_table() {
    const Word table = reader_.at(object_, layout_.code.line_table);
    reader_.expect(has_type_flag(table, kBytesFlag));
    const std::size_t size = std::min(reader_.at(table, layout_.length()), kLongestLineTable);
    return reader_.bytes(table + layout_.bytes_data(), size);
}

Fingerprint Code::identify(std::int32_t instruction) {
    Fingerprint print;
    const auto add = [&](std::string_view bytes) { print.add_bytes(bytes.data(), bytes.size()); };
    add(characters(layout_.code.name, kLongestFunction).bytes);
    add(characters(layout_.code.file, kLongestFile).bytes);
    add(line_table());
    print.add(reader_.at<std::uint32_t>(object_, layout_.code.first_line),
              static_cast<std::uint32_t>(instruction));
    return print;
}

SourcePlace Code::place_of(std::int32_t instruction) {
    SourcePlace place{text(layout_.code.name, kLongestFunction),
                      text(layout_.code.file, kLongestFile)};
    const std::int64_t first =
        std::max(reader_.at<std::int32_t>(object_, layout_.code.first_line), 0);
    const auto decode = layout_.code.instructions == 0 ? line_in_pairs : line_in_locations;
    const std::optional<std::int64_t> distance = decode(line_table(), instruction);
    place.first_line = static_cast<std::uint32_t>(first);
    place.line = static_cast<std::uint32_t>(
        distance ? std::clamp<std::int64_t>(first + *distance, 0, INT32_MAX) : 0);
    return place;
}

} // namespace hazard::python
