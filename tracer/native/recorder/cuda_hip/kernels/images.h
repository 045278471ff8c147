// The parameters of the kernels in an image of device code, in each form that runtimes load.
#pragma once

#include "recorder/cuda_hip/kernels/bytes.h"
#include "recorder/cuda_hip/kernels/layout.h"

namespace hazard::kernels {

// Empty for an image that is not understood. It may call the loader.
Layouts read_layouts(const Image& image);

// The readers behind it. They throw Unreadable.
Layouts read_elf(const Image& image);
Layouts read_amd_metadata(std::string_view message_pack);
Layouts read_ptx(std::string_view text);

enum class Compression { Lz4, Zlib, Zstd };
std::string decompress(Compression method, const std::string& packed, std::size_t size);

} // namespace hazard::kernels
