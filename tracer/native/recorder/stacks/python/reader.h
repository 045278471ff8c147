// Reads the interpreter's objects, either directly or so that a bad address does no harm.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "recorder/stacks/python/layout.h"
#include "recorder/support/safe_copy.h"

namespace hazard::python {

enum class Care { None, ThroughKernel };

// The contents of a str.
struct Characters {
    std::string_view bytes;
    std::size_t width; // Of each character.
};

// After one failure every value reads as zero, which ends any walk. A view that it returns is
// valid until the next.
class Reader {
  public:
    Reader(const ReleaseLayout& offsets, Care how) : layout(offsets), care(how) {}

    template <class Value = Word> Value at(Word object, Word offset) {
        Value value{};
        const auto* address = reinterpret_cast<const char*>(object + offset);
        if (care == Care::ThroughKernel) {
            return copy(reinterpret_cast<char*>(&value), address, sizeof(value)) ? value : Value{};
        }
        if (expect(object >= kLowestAddress)) {
            std::memcpy(&value, address, sizeof(value));
        }
        return value;
    }

    std::string_view bytes_object(Word object, std::size_t most) {
        expect_type_flag(object, kBytesFlag);
        return bytes(object + layout.bytes_data(), std::min(at(object, layout.length()), most));
    }

    // A subclass of str keeps its characters elsewhere, and is taken for empty.
    Characters str_object(Word object, std::size_t most) {
        expect_type_flag(object, kTextFlag);
        const auto flags = at<std::uint32_t>(object, layout.text_flags()) >> layout.text.kind_shift;
        const std::size_t width = flags & 7;
        const bool is_compact = (flags & 8) != 0;
        const bool is_ascii = (flags & 16) != 0;
        if (!is_compact || !expect(width == 1 || width == 2 || width == 4)) {
            return {"", 1};
        }
        const Word start = object + (is_ascii ? layout.text.ascii_size : layout.text.compact_size);
        return {bytes(start, std::min(at(object, layout.length()), most) * width), width};
    }

    // Returns whether this and all before it held.
    bool expect(bool condition) { return is_sound_ = is_sound_ && condition; }
    bool is_sound() const { return is_sound_; }

    const ReleaseLayout& layout;
    const Care care;

  private:
    static constexpr Word kLowestAddress = 4096;
    static constexpr Word kBytesFlag = Word{1} << 27;
    static constexpr Word kTextFlag = Word{1} << 28;

    void expect_type_flag(Word object, Word flag) {
        expect((at(at(object, layout.type()), layout.type_flags()) & flag) != 0);
    }

    bool copy(char* to, const char* from, std::size_t size) {
        return expect(is_sound_ && copy_safely(to, from, size));
    }

    std::string_view bytes(Word start, std::size_t size) {
        const auto* address = reinterpret_cast<const char*>(start);
        if (care == Care::None) {
            return is_sound_ ? std::string_view(address, size) : "";
        }
        copied_.resize(size);
        return copy(copied_.data(), address, size) ? std::string_view(copied_) : "";
    }

    bool is_sound_ = true;
    std::string copied_;
};

} // namespace hazard::python
