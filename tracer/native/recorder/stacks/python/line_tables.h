// The two encodings in which CPython maps instructions to lines.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace hazard::python {

// Each gives the line of the two-byte instruction with that index, counted from the first line of
// its code. Some instructions have none.
std::optional<std::int64_t> line_in_pairs(std::string_view table, std::int64_t instruction); // 3.10
std::optional<std::int64_t> line_in_locations(std::string_view table, std::int64_t instruction);

} // namespace hazard::python
