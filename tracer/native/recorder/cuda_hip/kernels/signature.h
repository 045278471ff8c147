// What a kernel's mangled name says of it.
#pragma once

#include <string>
#include <vector>

namespace hazard::kernels {

struct Signature {
    std::string name;                  // Without its template's arguments.
    std::vector<bool> points_to_const; // For each parameter. Empty for a name that is not mangled.
    bool takes_nothing = false;        // Its name is mangled, and lists no parameter.
};

Signature read_signature(const std::string& symbol);

std::string variable_name(const std::string& symbol);

} // namespace hazard::kernels
