// Which libraries, and which symbols, are CUDA's or ROCm's.
#pragma once

#include <string_view>
#include <vector>

namespace hazard::standin {

struct Vendor {
    // The file name of its stand-in, without ".so".
    std::string_view standin;
    // How the file names of its libraries start. The runtime is not among them: a release that the
    // stand-in does not know has other structs.
    std::vector<std::string_view> libraries;
    std::string_view runtime;
    std::vector<std::string_view> symbol_prefixes;

    bool has_library(std::string_view file_name) const;
    bool has_symbol(std::string_view symbol) const;
};

// Null for any file but a stand-in.
const Vendor* vendor_of_standin(std::string_view file_name);

} // namespace hazard::standin
