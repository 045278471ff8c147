// The places where a loaded module refers to a symbol.
#pragma once

#include <link.h>

#include "common/arguments.h"

namespace hazard {

struct Relocation {
    Word* entry; // Where the loader puts the symbol's address.
    unsigned type;
    const ElfW(Sym) & symbol;
    const char* name;
};

class Relocations {
  public:
    explicit Relocations(const link_map& module) : base_(module.l_addr), dynamic_(module.l_ld) {}

    explicit Relocations(const dl_phdr_info& module) : base_(module.dlpi_addr) {
        for (int index = 0; index < module.dlpi_phnum; ++index) {
            if (module.dlpi_phdr[index].p_type == PT_DYNAMIC) {
                dynamic_ = reinterpret_cast<ElfW(Dyn)*>(base_ + module.dlpi_phdr[index].p_vaddr);
            }
        }
    }

    // Most of a module's relocations name no symbol, and those come first.
    template <class Visit> void for_each(Visit visit) const {
        visit_table(DT_JMPREL, 0, value(DT_PLTRELSZ), visit);
        visit_table(DT_RELA, value(DT_RELACOUNT), value(DT_RELASZ), visit);
    }

    Word value(ElfW(Sxword) tag) const {
        for (const auto* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == tag) {
                return entry->d_un.d_val;
            }
        }
        return 0;
    }

    // The loader makes these addresses absolute only where the dynamic section is writable.
    template <class Entry> const Entry* table(ElfW(Sxword) tag) const {
        const Word address = value(tag);
        return reinterpret_cast<const Entry*>(address < base_ ? address + base_ : address);
    }

  private:
    template <class Visit>
    void visit_table(ElfW(Sxword) tag, std::size_t first, std::size_t bytes, Visit visit) const {
        const auto* relocations = table<ElfW(Rela)>(tag);
        const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
        const auto* names = table<char>(DT_STRTAB);
        for (std::size_t index = first; index < bytes / sizeof(ElfW(Rela)); ++index) {
            const ElfW(Rela) & relocation = relocations[index];
            const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(relocation.r_info)];
            visit(Relocation{reinterpret_cast<Word*>(base_ + relocation.r_offset),
                             static_cast<unsigned>(ELF64_R_TYPE(relocation.r_info)), symbol,
                             names + symbol.st_name});
        }
    }

    Word base_;
    const ElfW(Dyn) * dynamic_ = nullptr;
};

} // namespace hazard
