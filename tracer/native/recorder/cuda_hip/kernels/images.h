// The kernels in an image of device code, in each form that runtimes load: NVIDIA's fat binary,
// clang's offload bundle, the wrappers around them, and what they hold.
#pragma once

#include "recorder/cuda_hip/kernels/compression.h"
#include "recorder/cuda_hip/kernels/elf.h"
#include "recorder/cuda_hip/kernels/ptx.h"

namespace hazard::kernels {

constexpr std::string_view kCudaWrapperMagic = "\xb1\x43\x62\x46";
constexpr std::string_view kHipWrapperMagic = "FPIH";
constexpr std::string_view kFatBinaryMagic = "\x50\xed\x55\xba";
constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedBundleMagic = "CCOB";
constexpr std::uint64_t kLz4Flag = 0x2000;
constexpr std::uint64_t kZstdFlag = 0x8000;
constexpr std::size_t kMostEntries = 1024;
constexpr int kDeepestNesting = 4;

struct Wrapper {
    std::uint32_t magic, version;
    const char* contents;
};

struct FatBinaryHeader {
    std::uint32_t magic;
    std::uint16_t version, header_size;
    std::uint64_t size;
};

struct FatBinaryEntry {
    std::uint16_t kind, version;
    std::uint32_t header_size;
    std::uint64_t size;
    std::uint32_t packed_size;
    std::uint32_t about_its_format[2], architecture, about_its_name[2];
    std::uint64_t flags, unused, unpacked_size;

    Compression compression() const {
        if ((flags & kLz4Flag) != 0) {
            return Compression::Lz4;
        }
        return (flags & kZstdFlag) != 0 ? Compression::Zstd : Compression::None;
    }
};

struct BundleEntry {
    std::uint64_t offset, size, name_size;
};

// Version 2 has 32-bit sizes and version 3 64-bit ones. Version 1 does not say where it ends.
template <class Size> struct CompressedBundleHeader {
    char magic[4];
    std::uint16_t version, method;
    Size size, unpacked_size;
    std::uint64_t hash;
};

inline ImageKernels read_any(const Image& image, int depth);

inline ImageKernels read_fat_binary_entry(const Image& contents, const FatBinaryEntry& entry,
                                          int depth) {
    if (entry.compression() == Compression::None) {
        return read_any(contents, depth);
    }
    const std::string packed = contents.read(0, entry.packed_size);
    return read_any(Image(decompress(entry.compression(), packed, entry.unpacked_size)), depth);
}

// They are the same kernels for several GPUs. `visit` takes each with its contents, and returns
// whether to go on.
template <class Visit> void visit_entries(const Image& fat_binary, Visit visit) {
    const auto header = fat_binary.value<FatBinaryHeader>(0);
    const Image entries = fat_binary.part(header.header_size, header.size);
    std::size_t position = 0;
    for (std::size_t count = 0; position < header.size && count < kMostEntries; ++count) {
        const auto entry = entries.value<FatBinaryEntry>(position);
        if (!visit(entry, entries.part(position + entry.header_size, entry.size))) {
            return;
        }
        position += entry.header_size + entry.size;
    }
}

// The first entry that can be read will do.
inline ImageKernels read_fat_binary(const Image& image, int depth) {
    ImageKernels found;
    visit_entries(image, [&](const FatBinaryEntry& entry, const Image& contents) {
        try {
            found = read_fat_binary_entry(contents, entry, depth);
        } catch (const Unreadable&) {
        }
        return found.empty();
    });
    return found;
}

inline ImageKernels read_bundle(const Image& image, int depth) {
    const auto count = image.value<std::uint64_t>(kBundleMagic.size());
    std::size_t position = kBundleMagic.size() + sizeof(count);
    ImageKernels found;
    for (std::size_t index = 0; found.empty() && index < std::min(count, kMostEntries); ++index) {
        const auto entry = image.value<BundleEntry>(position);
        position += sizeof(entry) + entry.name_size;
        found = read_any(image.part(entry.offset, entry.size), depth);
    }
    return found;
}

template <class Size> ImageKernels read_compressed_bundle(const Image& image, int depth) {
    const auto header = image.value<CompressedBundleHeader<Size>>(0);
    const Compression method = header.method == 0 ? Compression::Zlib : Compression::Zstd;
    const std::string packed = image.read(sizeof(header), header.size - sizeof(header));
    return read_any(Image(decompress(method, packed, header.unpacked_size)), depth);
}

inline ImageKernels read_any(const Image& image, int depth) {
    require(++depth <= kDeepestNesting);
    if (image.begins_with(kCudaWrapperMagic) || image.begins_with(kHipWrapperMagic)) {
        return read_any(Image(image.value<Wrapper>(0).contents), depth);
    }
    if (image.begins_with(kFatBinaryMagic)) {
        return read_fat_binary(image, depth);
    }
    if (image.begins_with(kBundleMagic)) {
        return read_bundle(image, depth);
    }
    if (image.begins_with(kCompressedBundleMagic)) {
        const auto version = image.value<std::uint16_t>(kCompressedBundleMagic.size());
        require(version == 2 || version == 3);
        return version == 2 ? read_compressed_bundle<std::uint32_t>(image, depth)
                            : read_compressed_bundle<std::uint64_t>(image, depth);
    }
    return image.begins_with(ELFMAG) ? read_elf(image) : read_ptx(image.text());
}

// Empty for an image that is not understood. It may call the loader.
inline ImageKernels read_kernels(const Image& image) {
    try {
        return read_any(image, 0);
    } catch (const Unreadable&) {
        return {};
    }
}

} // namespace hazard::kernels
