// The kernels that a program has loaded, by the handles that it launches them with.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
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

struct KeptPtx {
    std::string file = ""; // Its name in the spool; empty if the collector has no code to read.
    std::bitset<64> other_generations = {}; // Of the GPUs that have machine code of their own.
};

// One that is part of a program's file stays in place, and is read when it is first needed.
struct LoadedImage {
    const char* address = nullptr;
    std::shared_ptr<const ImageKernels> kernels = nullptr;
    std::optional<KeptPtx> ptx = {};
    std::uint32_t number = 0;
};

// What is found out about a kernel at its first launch.
struct Description {
    std::string symbol;
    bool is_known = false;
    Parameters parameters = {};
    std::string name = "";
    std::uint32_t number = 0;
    std::uint32_t image = 0;
    KeptPtx ptx = {};
};

// What the collector needs to follow one launch through its PTX, as a LaunchRecord has it.
struct Launched {
    std::shared_ptr<const Description> kernel = nullptr; // Null if it has no PTX.
    std::string sizes = "";
    std::string arguments = "";
    std::string pointers = "";
    std::string unwatched = "";

    // At that place in the argument that is added next.
    void add_pointer(std::size_t place, bool is_unwatched) {
        const auto position = static_cast<std::uint16_t>(arguments.size() + place);
        const std::string_view bytes(reinterpret_cast<const char*>(&position), sizeof(position));
        pointers.append(bytes);
        if (is_unwatched) {
            unwatched.append(bytes);
        }
    }

    void add_argument(std::string_view bytes) {
        arguments.append(bytes).append(-bytes.size() % sizeof(Word), '\0');
    }

    bool has_pointers(std::size_t count) const {
        return kernel != nullptr && pointers.size() == count * sizeof(std::uint16_t);
    }
};

struct Variable {
    std::string name = "a device variable";
    std::string identity = ""; // As SpooledBuffer::variable has it.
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
    std::unordered_map<Word, Variable> variables; // By their shadows on the host.
    // Of parameters and variables. Captured graphs refer to them, so they stay.
    std::set<std::string> names;
    std::uint32_t last_number = 0; // Of images and descriptions.

    void add_image(Word handle, LoadedImage image) {
        image.number = ++last_number;
        images[handle] = std::make_shared<LoadedImage>(std::move(image));
    }
};

} // namespace hazard::kernels
