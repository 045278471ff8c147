// Reads the interpreter's memory, either directly or so that a bad address does no harm.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "common/arguments.h"

namespace hazard::python {

enum class Care { None, ThroughKernel };

// After one failure every value reads as zero, which ends any walk.
class Reader {
  public:
    explicit Reader(Care care) : is_careful_(care == Care::ThroughKernel) {}

    template <class Value = Word> Value at(Word object, Word offset) {
        Value value{};
        if (is_careful_) {
            return copy(&value, object + offset, sizeof(value)) ? value : Value{};
        }
        if (expect(object >= kLowestAddress)) {
            std::memcpy(&value, reinterpret_cast<const void*>(object + offset), sizeof(value));
        }
        return value;
    }

    // Valid until the next call.
    std::string_view bytes(Word address, std::size_t size);

    // Returns whether this and all before it held.
    bool expect(bool condition) { return is_sound_ = is_sound_ && condition; }
    bool is_careful() const { return is_careful_; }
    bool is_sound() const { return is_sound_; }

  private:
    static constexpr Word kLowestAddress = 4096;

    bool copy(void* to, Word from, std::size_t size);

    bool is_careful_;
    bool is_sound_ = true;
    std::string copied_;
};

} // namespace hazard::python
