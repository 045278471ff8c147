// Where a kernel has its parameters.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace hazard::kernels {

struct Parameter {
    std::size_t offset = 0; // In the packed form of a launch's arguments.
    std::size_t size = 0;
    bool is_read_only = false;
    std::string_view name = "";
};

using Layout = std::vector<Parameter>;

// Those of one image, by the kernel's symbol.
using Layouts = std::map<std::string, Layout>;

// Both vendors' limits are below these.
constexpr std::size_t kMostParameters = 4096;
constexpr std::size_t kLargestParameter = 32 << 10;

} // namespace hazard::kernels
