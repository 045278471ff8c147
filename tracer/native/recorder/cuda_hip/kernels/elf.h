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
    for (std::size_t position = 0; position < section.size();) {
        const auto header = value_in<AttributeHeader>(section, position);
        position += sizeof(header);
        if (header.format != kSizedAttribute) {
            continue;
        }
        if (header.kind == kParameterInfo || header.kind == kLargeParameterInfo) {
            const auto info = value_in<ParameterInfo>(section, position);
            require(info.ordinal < kMostParameters);
            parameters.resize(std::max<std::size_t>(parameters.size(), info.ordinal + 1U));
            const std::uint32_t bits = info.size_and_flags;
            const bool is_large = header.kind == kLargeParameterInfo;
            parameters[info.ordinal] = {info.offset, is_large ? bits & 0xffff : bits >> 18};
        }
        position += header.size;
    }
    return parameters;
}

inline std::size_t padded(std::size_t size) {
    return (size + 3) / 4 * 4;
}

inline ImageKernels read_notes(std::string_view section) {
    ImageKernels found;
    for (std::size_t position = 0; position < section.size();) {
        const auto note = value_in<Elf64_Nhdr>(section, position);
        position += sizeof(note) + padded(note.n_namesz);
        if (note.n_type == kAmdMetadataNote) {
            found.merge(read_amd_metadata(part_of(section, position, note.n_descsz)));
        }
        position += padded(note.n_descsz);
    }
    return found;
}

inline ImageKernels read_elf(const Image& image) {
    const auto header = image.value<Elf64_Ehdr>(0);
    require(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_shentsize == sizeof(Elf64_Shdr));
    const std::string table = image.read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto section_at = [&](std::size_t index) {
        return value_in<Elf64_Shdr>(table, index * sizeof(Elf64_Shdr));
    };
    const auto contents = [&](const Elf64_Shdr& section) {
        return image.read(section.sh_offset, section.sh_size);
    };
    const std::string names = contents(section_at(header.e_shstrndx));
    ImageKernels found;
    for (std::size_t index = 0; index < header.e_shnum; ++index) {
        const Elf64_Shdr section = section_at(index);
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
