#include "sim/runtime/loader/imports.h"

namespace hazard::standin {
namespace {

constexpr unsigned kVersionIndexMask = 0x7fff;
#ifdef __aarch64__
constexpr unsigned kCopyRelocation = R_AARCH64_COPY;
#else
constexpr unsigned kCopyRelocation = R_X86_64_COPY;
#endif

template <class Next, class Entry> const Next* step(const Entry* entry, std::size_t bytes) {
    const char* next = reinterpret_cast<const char*>(entry) + bytes;
    return bytes != 0 ? reinterpret_cast<const Next*>(next) : nullptr;
}

std::map<unsigned, std::string_view> libraries_by_version(const DynamicSection& object) {
    std::map<unsigned, std::string_view> libraries;
    for (const auto* library = object.table<const ElfW(Verneed)>(DT_VERNEED); library != nullptr;
         library = step<ElfW(Verneed)>(library, library->vn_next)) {
        for (const auto* version = step<ElfW(Vernaux)>(library, library->vn_aux);
             version != nullptr; version = step<ElfW(Vernaux)>(version, version->vna_next)) {
            libraries[version->vna_other] = object.text(library->vn_file);
        }
    }
    return libraries;
}

} // namespace

std::vector<Import> imports_of(const DynamicSection& object) {
    std::set<Symbol*> symbols;
    object.for_each_relocation([&](const Relocation& relocation) {
        if (relocation.symbol.st_name != 0 &&
            (relocation.symbol.st_shndx == SHN_UNDEF || relocation.type == kCopyRelocation)) {
            symbols.insert(&relocation.symbol);
        }
    });
    std::map<unsigned, std::string_view> libraries = libraries_by_version(object);
    const auto* versions = object.table<ElfW(Half)>(DT_VERSYM);
    std::vector<Import> found;
    for (Symbol* symbol : symbols) {
        const std::ptrdiff_t index = symbol - object.table<Symbol>(DT_SYMTAB);
        const unsigned version = versions != nullptr ? versions[index] & kVersionIndexMask : 0;
        found.push_back({symbol, object.text(symbol->st_name), libraries[version]});
    }
    return found;
}

} // namespace hazard::standin
