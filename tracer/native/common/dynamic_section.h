// The symbols that a mapped module defines and refers to. Reading them takes none of the loader's
// locks.
#pragma once

#include <link.h>

#include <string_view>
#include <vector>

#include "common/arguments.h"

namespace hazard {

using ElfSymbol = ElfW(Sym);

struct Relocation {
    Word* entry; // Where the loader puts the symbol's address.
    unsigned type;
    ElfSymbol& symbol;
    const char* name;
};

class DynamicSection {
  public:
    DynamicSection(Word base, const ElfW(Dyn) * entries) : base_(base), entries_(entries) {}
    explicit DynamicSection(const link_map& module) : DynamicSection(module.l_addr, module.l_ld) {}

    explicit DynamicSection(const dl_phdr_info& module) : base_(module.dlpi_addr) {
        for (int index = 0; index < module.dlpi_phnum; ++index) {
            if (module.dlpi_phdr[index].p_type == PT_DYNAMIC) {
                entries_ = reinterpret_cast<ElfW(Dyn)*>(base_ + module.dlpi_phdr[index].p_vaddr);
            }
        }
    }

    // Null if the module has none. The loader makes these addresses absolute only where the section
    // is writable.
    template <class Entry> Entry* table(ElfW(Sxword) tag) const {
        const Word address = value(tag);
        return reinterpret_cast<Entry*>(address != 0 && address < base_ ? base_ + address
                                                                        : address);
    }

    const char* text(Word offset) const { return table<char>(DT_STRTAB) + offset; }
    std::string_view soname() const { return text(value(DT_SONAME)); }

    std::vector<std::string_view> needed() const {
        std::vector<std::string_view> names;
        for (const auto* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == DT_NEEDED) {
                names.emplace_back(text(entry->d_un.d_val));
            }
        }
        return names;
    }

    // It skips the first DT_RELACOUNT, which are most of them and name no symbol.
    template <class Visit> void for_each_relocation(Visit visit) const {
        visit_relocations(DT_JMPREL, 0, value(DT_PLTRELSZ), visit);
        visit_relocations(DT_RELA, value(DT_RELACOUNT), value(DT_RELASZ), visit);
    }

    bool refers_to(const char* name) const {
        bool is_found = false;
        for_each_relocation(
            [&](const Relocation& one) { is_found |= std::strcmp(one.name, name) == 0; });
        return is_found;
    }

    // 0 unless the module itself defines the symbol.
    Word address_of(std::string_view name) const {
        Word found = 0;
        if (const auto* header = table<GnuHashHeader>(DT_GNU_HASH)) {
            const auto* filter = reinterpret_cast<const Word*>(header + 1);
            const auto* buckets =
                reinterpret_cast<const Elf_Symndx*>(filter + header->filter_words);
            const Elf_Symndx* chains = buckets + header->bucket_count;
            // An empty bucket holds zero, and the low bit marks the end of a chain.
            Elf_Symndx index =
                header->bucket_count != 0 ? buckets[gnu_hash(name) % header->bucket_count] : 0;
            while (index != 0 && (found = defined_at(index, name)) == 0) {
                index = (chains[index - header->first_symbol] & 1) == 0 ? index + 1 : 0;
            }
        } else if (const auto* counts = table<Elf_Symndx>(DT_HASH)) {
            for (std::size_t index = 0; index < counts[1] && found == 0; ++index) {
                found = defined_at(index, name);
            }
        }
        return found;
    }

  private:
    // DT_GNU_HASH starts with this. A Bloom filter, the buckets and the chains follow.
    struct GnuHashHeader {
        std::uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    };

    static std::uint32_t gnu_hash(std::string_view name) {
        std::uint32_t hash = 5381;
        for (const char letter : name) {
            hash = hash * 33 + static_cast<unsigned char>(letter);
        }
        return hash;
    }

    Word value(ElfW(Sxword) tag) const {
        for (const auto* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == tag) {
                return entry->d_un.d_val;
            }
        }
        return 0;
    }

    Word defined_at(std::size_t index, std::string_view name) const {
        const ElfSymbol& symbol = table<ElfSymbol>(DT_SYMTAB)[index];
        const bool is_it = symbol.st_shndx != SHN_UNDEF && name == text(symbol.st_name);
        return is_it ? base_ + symbol.st_value : 0;
    }

    template <class Visit>
    void visit_relocations(ElfW(Sxword) tag, std::size_t first, std::size_t bytes,
                           Visit visit) const {
        const auto* relocations = table<ElfW(Rela)>(tag);
        auto* symbols = table<ElfSymbol>(DT_SYMTAB);
        const char* names = text(0);
        for (std::size_t index = first; index < bytes / sizeof(*relocations); ++index) {
            const auto& [offset, info, addend] = relocations[index];
            ElfSymbol& symbol = symbols[ELF64_R_SYM(info)];
            visit(Relocation{reinterpret_cast<Word*>(base_ + offset),
                             static_cast<unsigned>(ELF64_R_TYPE(info)), symbol,
                             names + symbol.st_name});
        }
    }

    Word base_;
    const ElfW(Dyn) * entries_ = nullptr;
};

} // namespace hazard
