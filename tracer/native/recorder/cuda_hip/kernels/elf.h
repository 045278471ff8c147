// The kernels of a cubin, or of an AMD code object.
#pragma once

#include <elf.h>

#include "recorder/cuda_hip/kernels/amd_metadata.h"

namespace hazard::kernels {

constexpr std::string_view kInfoPrefix = ".nv.info.";
constexpr std::uint8_t kSizedAttribute = 4;
constexpr std::uint8_t kParameterInfo = 0x17;
constexpr std::uint8_t kLargeParameterInfo = 0x45;
constexpr std::uint32_t kAmdMetadataNote = 32;

struct AttributeHeader {
    std::uint8_t format, kind;
    std::uint16_t size;
};

struct ParameterInfo {
    std::uint32_t unused;
    std::uint16_t ordinal, offset;
    std::uint32_t size_and_flags;
};

inline Parameters read_attributes(std::string_view section) {
    Parameters parameters;
    while (!section.empty()) {
        const auto header = take<AttributeHeader>(section);
        const bool is_large = header.kind == kLargeParameterInfo;
        std::string_view value = take(section, header.format == kSizedAttribute ? header.size : 0);
        if (!value.empty() && (header.kind == kParameterInfo || is_large)) {
            const auto [unused, ordinal, offset, bits] = take<ParameterInfo>(value);
            require(ordinal < kMostParameters);
            parameters.resize(std::max<std::size_t>(parameters.size(), ordinal + 1U));
            parameters[ordinal] = {offset, is_large ? bits & 0xffff : bits >> 18};
        }
    }
    return parameters;
}

// A note's name and its contents are each padded to four bytes.
inline ImageKernels read_notes(std::string_view section) {
    ImageKernels found;
    while (!section.empty()) {
        const auto note = take<Elf64_Nhdr>(section);
        take(section, (note.n_namesz + std::size_t{3}) / 4 * 4);
        const std::string_view contents = take(section, note.n_descsz);
        section.remove_prefix(std::min(-contents.size() % 4, section.size()));
        if (note.n_type == kAmdMetadataNote) {
            found.merge(read_amd_metadata(contents));
        }
    }
    return found;
}

inline ImageKernels read_elf(const Image& image) {
    const auto header = image.value<Elf64_Ehdr>(0);
    require(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_shentsize == sizeof(Elf64_Shdr));
    const std::string table = image.read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto contents = [&](const Elf64_Shdr& section) {
        return image.read(section.sh_offset, section.sh_size);
    };
    const std::string names =
        contents(Image(table).value<Elf64_Shdr>(header.e_shstrndx * sizeof(Elf64_Shdr)));
    ImageKernels found;
    for (std::string_view rest = table; !rest.empty();) {
        const auto section = take<Elf64_Shdr>(rest);
        require(section.sh_name < names.size());
        const std::string_view name = names.c_str() + section.sh_name;
        if (header.e_machine == EM_CUDA && name.rfind(kInfoPrefix, 0) == 0) {
            found.emplace(name.substr(kInfoPrefix.size()), read_attributes(contents(section)));
        } else if (header.e_machine == EM_AMDGPU && section.sh_type == SHT_NOTE) {
            found.merge(read_notes(contents(section)));
        }
    }
    return found;
}

} // namespace hazard::kernels
