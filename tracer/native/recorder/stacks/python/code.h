// What a code object says of its function. None of that changes while a frame runs it.
#pragma once

#include "recorder/stacks/python/layout.h"
#include "recorder/stacks/python/reader.h"
#include "recorder/support/hash.h"

namespace hazard::python {

struct SourcePlace {
    std::string function;
    std::string file;
    std::uint32_t first_line = 0;
    std::uint32_t line = 0; // 0 if it has none.
};

class Code {
  public:
    Code(Word object, const Layout& layout, Reader& reader)
        : object_(object), layout_(layout), reader_(reader) {}

    // Covers all that `place_of` depends on. The object's address would not do: programs that
    // generate code get the same one again and again.
    Fingerprint identify(std::int32_t instruction);

    SourcePlace place_of(std::int32_t instruction);

  private:
    struct Characters {
        std::string_view bytes;
        std::size_t width;
    };

    bool has_type_flag(Word object, Word flag);
    Characters characters(Word field, std::size_t most);
    std::string text(Word field, std::size_t most);
    std::string_view line_table();

    Word object_;
    const Layout& layout_;
    Reader& reader_;
};

} // namespace hazard::python
