// What a kernel's mangled name says of it.
#pragma once

#include <string>
#include <vector>

namespace hazard::kernels {

struct Signature {
    std::string name;                  // Without its template's arguments.
    std::vector<bool> points_to_const; // For each parameter. Empty for a name that is not mangled.
};

Signature read_signature(const std::string& symbol);

} // namespace hazard::kernels
