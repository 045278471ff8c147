#include "sim/runtime/loader/dynamic_section.h"

#include <cstdint>

namespace hazard::standin {
namespace {

constexpr unsigned kVersionIndexMask = 0x7fff;
#ifdef __aarch64__
constexpr unsigned kCopyRelocation = R_AARCH64_COPY;
#else
constexpr unsigned kCopyRelocation = R_X86_64_COPY;
#endif

// DT_GNU_HASH starts with this. A Bloom filter, the buckets and the chains follow.
struct GnuHashHeader {
    std::uint32_t bucket_count, first_symbol, filter_words, filter_shift;
};

std::uint32_t gnu_hash(std::string_view name) {
    std::uint32_t hash = 5381;
    for (const char letter : name) {
        hash = hash * 33 + static_cast<unsigned char>(letter);
    }
    return hash;
}

template <class Next, class Entry> const Next* step(const Entry* entry, std::size_t bytes) {
    const char* next = reinterpret_cast<const char*>(entry) + bytes;
    return bytes != 0 ? reinterpret_cast<const Next*>(next) : nullptr;
}

} // namespace

ElfW(Xword) DynamicSection::value(ElfW(Sxword) tag) const {
    for (const ElfW(Dyn)* entry = entries_; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }
    return 0;
}

// The loader makes some of the addresses absolute, in some objects.
template <class Entry> Entry* DynamicSection::table(ElfW(Sxword) tag) const {
    const ElfW(Addr) address = value(tag);
    return reinterpret_cast<Entry*>(address != 0 && address < base_ ? base_ + address : address);
}

std::string_view DynamicSection::soname() const {
    return table<char>(DT_STRTAB) + value(DT_SONAME);
}

std::vector<std::string_view> DynamicSection::needed() const {
    std::vector<std::string_view> names;
    for (const ElfW(Dyn)* entry = entries_; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == DT_NEEDED) {
            names.emplace_back(table<char>(DT_STRTAB) + entry->d_un.d_val);
        }
    }
    return names;
}

std::vector<Import> DynamicSection::imports() const {
    std::map<unsigned, std::string_view> libraries = libraries_by_version();
    const auto* versions = table<ElfW(Half)>(DT_VERSYM);
    std::vector<Import> found;
    for (const std::size_t index : imported_symbols()) {
        Symbol& symbol = table<Symbol>(DT_SYMTAB)[index];
        const unsigned version = versions != nullptr ? versions[index] & kVersionIndexMask : 0;
        found.push_back({&symbol, table<char>(DT_STRTAB) + symbol.st_name, libraries[version]});
    }
    return found;
}

const Symbol* DynamicSection::definition(std::string_view name) const {
    const Symbol* found = nullptr;
    if (const auto* header = table<const GnuHashHeader>(DT_GNU_HASH)) {
        const std::size_t filter_size = header->filter_words * sizeof(ElfW(Addr));
        const auto* buckets = step<std::uint32_t>(header, sizeof(*header) + filter_size);
        const std::uint32_t* chains = buckets + header->bucket_count;
        // An empty bucket holds zero, and the low bit marks the end of a chain.
        std::uint32_t index =
            header->bucket_count != 0 ? buckets[gnu_hash(name) % header->bucket_count] : 0;
        while (index != 0 && (found = defined_at(index, name)) == nullptr) {
            index = (chains[index - header->first_symbol] & 1) == 0 ? index + 1 : 0;
        }
    } else if (const auto* counts = table<Elf_Symndx>(DT_HASH)) {
        for (std::size_t index = 0; index < counts[1] && found == nullptr; ++index) {
            found = defined_at(index, name);
        }
    }
    return found;
}

const Symbol* DynamicSection::defined_at(std::size_t index, std::string_view name) const {
    const Symbol& symbol = table<Symbol>(DT_SYMTAB)[index];
    const bool is_defined = symbol.st_shndx != SHN_UNDEF;
    return is_defined && name == table<char>(DT_STRTAB) + symbol.st_name ? &symbol : nullptr;
}

std::set<std::size_t> DynamicSection::imported_symbols() const {
    std::set<std::size_t> indices;
    for (const auto& [start, size] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
        const auto* relocations = table<ElfW(Rela)>(start);
        const std::size_t count = value(size) / sizeof(*relocations);
        for (std::size_t index = 0; index < count; ++index) {
            const ElfW(Xword) info = relocations[index].r_info;
            const Symbol& symbol = table<Symbol>(DT_SYMTAB)[ELF64_R_SYM(info)];
            if (symbol.st_name != 0 &&
                (symbol.st_shndx == SHN_UNDEF || ELF64_R_TYPE(info) == kCopyRelocation)) {
                indices.insert(ELF64_R_SYM(info));
            }
        }
    }
    return indices;
}

std::map<unsigned, std::string_view> DynamicSection::libraries_by_version() const {
    std::map<unsigned, std::string_view> libraries;
    for (const auto* library = table<const ElfW(Verneed)>(DT_VERNEED); library != nullptr;
         library = step<ElfW(Verneed)>(library, library->vn_next)) {
        for (const auto* version = step<ElfW(Vernaux)>(library, library->vn_aux);
             version != nullptr; version = step<ElfW(Vernaux)>(version, version->vna_next)) {
            libraries[version->vna_other] = table<char>(DT_STRTAB) + library->vn_file;
        }
    }
    return libraries;
}

} // namespace hazard::standin
