// The kernels that a program has loaded, by the handles that it launches them with.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/arguments.h"

namespace hazard::kernels {

struct Parameter {
    std::size_t offset = 0; // In the packed form of a launch's arguments.
    std::size_t size = 0;
    bool is_read_only = false;
    std::string_view name = "";
};

using Parameters = std::vector<Parameter>;

// Those of one image, by the kernel's symbol.
using ImageKernels = std::map<std::string, Parameters>;

// Both vendors' limits are below these.
constexpr std::size_t kMostParameters = 4096;
constexpr std::size_t kLargestParameter = 32 << 10;

// One that is part of a program's file stays in place, and is read when it is first needed.
struct LoadedImage {
    const char* address = nullptr;
    std::shared_ptr<const ImageKernels> kernels = nullptr;
};

// What is found out about a kernel at its first launch.
struct Description {
    std::string symbol;
    bool is_known = false;
    Parameters parameters = {};
};

struct Kernel {
    std::shared_ptr<LoadedImage> image = nullptr;
    Word host_function = 0;              // For one that a compiler's code has registered,
    const char* static_symbol = nullptr; // and its symbol: there may be 100,000 of these.
    std::string symbol = "";
    std::shared_ptr<const Description> description = nullptr;
};

struct KernelTable {
    std::unordered_map<Word, std::shared_ptr<LoadedImage>> images;
    std::unordered_map<Word, Kernel> kernels;
    std::unordered_map<Word, std::string> variables; // Their names, by their shadows on the host.
    // Of parameters and variables. Captured graphs refer to them, so they stay.
    std::set<std::string> names;
};

} // namespace hazard::kernels
