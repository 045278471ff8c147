// Compressed device code is unpacked by the system's libraries, where it has them.
#include <dlfcn.h>

#include "common/arguments.h"
#include "common/modules.h"
#include "recorder/cuda_hip/kernels/images.h"

namespace hazard::kernels {
namespace {

AnyFunction library_function(const char* library, const char* name) {
    void* handle = can_list_modules() ? dlopen(library, RTLD_LAZY | RTLD_LOCAL) : nullptr;
    void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
    dlerror();
    require(function != nullptr);
    return reinterpret_cast<AnyFunction>(function);
}

// Returns the size of the result, or something larger than `room` if it failed.
Word unpack(Compression method, Word from, Word size, Word to, Word room) {
    if (method == Compression::Zstd) {
        const AnyFunction zstd = library_function("libzstd.so.1", "ZSTD_decompress");
        return Arguments{{to, room, from, size}}.forward(zstd);
    }
    if (method == Compression::Lz4) {
        const AnyFunction lz4 = library_function("liblz4.so.1", "LZ4_decompress_safe");
        return static_cast<std::uint32_t>(Arguments{{from, to, size, room}}.forward(lz4));
    }
    const AnyFunction zlib = library_function("libz.so.1", "uncompress");
    const auto error = static_cast<int>(Arguments{{to, to_word(&room), from, size}}.forward(zlib));
    return error == 0 ? room : SIZE_MAX;
}

} // namespace

std::string decompress(Compression method, const std::string& packed, std::size_t size) {
    require(size <= kLargestRead);
    std::string bytes(size, '\0');
    const Word unpacked =
        unpack(method, to_word(packed.data()), packed.size(), to_word(bytes.data()), size);
    require(unpacked <= size);
    bytes.resize(unpacked);
    return bytes;
}

} // namespace hazard::kernels
