// Copies an image's PTX into the spool, still compressed, for the collector to read.
#pragma once

#include "recorder/cuda_hip/kernels/images.h"
#include "recorder/spool/records.h"

namespace hazard::kernels {

constexpr std::uint16_t kPtxEntry = 1;
constexpr std::size_t kLargestPtx = 64 << 20;

// PTX that is too large is left out, which the collector then states as a gap.
inline std::size_t kept_size(std::size_t size) {
    return size <= kLargestPtx ? size : 0;
}

inline std::uint32_t generation_of(const FatBinaryEntry& entry) {
    return entry.architecture / 10;
}

struct FoundPtx {
    std::string record = ""; // The payload of a Ptx record; empty if the image has no PTX.
    std::bitset<64> other_generations = {};
};

inline FoundPtx newest_ptx_in(const Image& fat_binary) {
    FatBinaryEntry newest{};
    std::optional<Image> contents;
    std::bitset<64> generations;
    visit_entries(fat_binary, [&](const FatBinaryEntry& entry, const Image& its_contents) {
        require(generation_of(entry) < generations.size());
        generations.set(generation_of(entry));
        if (entry.kind == kPtxEntry && entry.architecture >= newest.architecture) {
            newest = entry;
            contents = its_contents;
        }
        return true;
    });
    const Compression compression = newest.compression();
    const std::size_t size = compression == Compression::None ? newest.size : newest.packed_size;
    require(contents.has_value());
    generations.reset(generation_of(newest));
    const bool has_newer_code = (generations >> generation_of(newest)).any();
    const PtxHeader header{compression, newest.unpacked_size, has_newer_code};
    return {packed(header) + contents->read(0, kept_size(size)), generations};
}

inline FoundPtx find_ptx(Image image) {
    try {
        if (image.begins_with(kCudaWrapperMagic)) {
            image = Image(image.value<Wrapper>(0).contents);
        }
        if (image.begins_with(kFatBinaryMagic)) {
            return newest_ptx_in(image);
        }
        std::string text = image.text();
        require(text.find(".entry") != text.npos);
        text.resize(kept_size(text.size()));
        return {packed(PtxHeader{Compression::None, text.size(), false}) + text};
    } catch (const Unreadable&) {
        return {};
    }
}

} // namespace hazard::kernels
