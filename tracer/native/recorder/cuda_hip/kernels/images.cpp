// The containers: NVIDIA's fat binary, clang's offload bundle, and the wrappers around them.
#include "recorder/cuda_hip/kernels/images.h"

#include <elf.h>

namespace hazard::kernels {
namespace {

constexpr std::uint32_t kCudaWrapperMagic = 0x466243b1;
constexpr std::uint32_t kHipWrapperMagic = 0x48495046;
constexpr std::uint32_t kFatBinaryMagic = 0xba55ed50;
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
    std::uint32_t about_its_target[5];
    std::uint64_t flags, unused, unpacked_size;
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

Layouts read_any(const Image& image, int depth);

Layouts read_fat_binary_entry(const Image& contents, const FatBinaryEntry& entry, int depth) {
    if ((entry.flags & (kLz4Flag | kZstdFlag)) == 0) {
        return read_any(contents, depth);
    }
    const Compression method = (entry.flags & kLz4Flag) != 0 ? Compression::Lz4 : Compression::Zstd;
    const std::string packed = contents.read(0, entry.packed_size);
    return read_any(Image(decompress(method, packed, entry.unpacked_size)), depth);
}

// Its entries are the same kernels for several GPUs, so the first that can be read will do.
Layouts read_fat_binary(const Image& image, int depth) {
    const auto header = image.value<FatBinaryHeader>(0);
    const Image entries = image.part(header.header_size, header.size);
    Layouts layouts;
    std::size_t position = 0;
    for (std::size_t count = 0; layouts.empty() && count < kMostEntries; ++count) {
        const auto entry = entries.value<FatBinaryEntry>(position);
        const Image contents = entries.part(position + entry.header_size, entry.size);
        position += entry.header_size + entry.size;
        try {
            layouts = read_fat_binary_entry(contents, entry, depth);
        } catch (const Unreadable&) {
            continue;
        }
    }
    return layouts;
}

Layouts read_bundle(const Image& image, int depth) {
    const auto count = image.value<std::uint64_t>(kBundleMagic.size());
    std::size_t position = kBundleMagic.size() + sizeof(count);
    Layouts layouts;
    for (std::size_t index = 0; layouts.empty() && index < std::min(count, kMostEntries); ++index) {
        const auto entry = image.value<BundleEntry>(position);
        position += sizeof(entry) + entry.name_size;
        layouts = read_any(image.part(entry.offset, entry.size), depth);
    }
    return layouts;
}

template <class Size> Layouts read_compressed_bundle(const Image& image, int depth) {
    const auto header = image.value<CompressedBundleHeader<Size>>(0);
    const Compression method = header.method == 0 ? Compression::Zlib : Compression::Zstd;
    const std::string packed = image.read(sizeof(header), header.size - sizeof(header));
    return read_any(Image(decompress(method, packed, header.unpacked_size)), depth);
}

bool begins_with(const Image& image, std::string_view magic) {
    try {
        return image.read(0, magic.size()) == magic;
    } catch (const Unreadable&) {
        return false;
    }
}

bool begins_with(const Image& image, const std::uint32_t& magic) {
    return begins_with(image, {reinterpret_cast<const char*>(&magic), sizeof(magic)});
}

Layouts read_any(const Image& image, int depth) {
    require(++depth <= kDeepestNesting);
    if (begins_with(image, kCudaWrapperMagic) || begins_with(image, kHipWrapperMagic)) {
        return read_any(Image(image.value<Wrapper>(0).contents), depth);
    }
    if (begins_with(image, kFatBinaryMagic)) {
        return read_fat_binary(image, depth);
    }
    if (begins_with(image, kBundleMagic)) {
        return read_bundle(image, depth);
    }
    if (begins_with(image, kCompressedBundleMagic)) {
        const auto version = image.value<std::uint16_t>(kCompressedBundleMagic.size());
        require(version == 2 || version == 3);
        return version == 2 ? read_compressed_bundle<std::uint32_t>(image, depth)
                            : read_compressed_bundle<std::uint64_t>(image, depth);
    }
    return begins_with(image, ELFMAG) ? read_elf(image) : read_ptx(image.text());
}

} // namespace

Layouts read_layouts(const Image& image) {
    try {
        return read_any(image, 0);
    } catch (const Unreadable&) {
        return {};
    }
}

} // namespace hazard::kernels
