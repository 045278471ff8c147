// Compressed device code is unpacked by the system's libraries, where it has them.
//
// They are libzstd, liblz4 and libz. Where the driver cannot describe a kernel, this loads one into
// the program.
#pragma once

#include <dlfcn.h>

#include "common/modules.h"
#include "generated/spool_layout.h"
#include "recorder/cuda_hip/kernels/bytes.h"

namespace hazard::kernels {

inline Word call_library(const char* library, const char* name, const Arguments& arguments) {
    void* handle = can_list_modules() ? dlopen(library, RTLD_LAZY | RTLD_LOCAL) : nullptr;
    void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
    dlerror();
    require(function != nullptr);
    return arguments.forward(reinterpret_cast<AnyFunction>(function));
}

inline std::string decompress(Compression method, const std::string& packed, std::size_t room) {
    require(room <= kLargestRead);
    std::string bytes(room, '\0');
    const Word from = to_word(packed.data());
    const Word to = to_word(bytes.data());
    Word size = room; // The first two return something larger if they fail.
    if (method == Compression::Zstd) {
        size = call_library("libzstd.so.1", "ZSTD_decompress", {{to, room, from, packed.size()}});
    } else if (method == Compression::Lz4) {
        size = static_cast<std::uint32_t>(
            call_library("liblz4.so.1", "LZ4_decompress_safe", {{from, to, packed.size(), room}}));
    } else {
        const Arguments arguments{{to, to_word(&size), from, packed.size()}};
        require(static_cast<int>(call_library("libz.so.1", "uncompress", arguments)) == 0);
    }
    require(size <= room);
    bytes.resize(size);
    return bytes;
}

} // namespace hazard::kernels
