// Gives a definition to each import of a vendor's symbol that no object defines.
//
// The loader shows an object before it maps that object's dependencies, and gives no sign between
// mapping the last and relocating the first. So an import is defined as soon as it seems to be
// missing, and that is undone if a later object has it.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <map>
#include <set>

#include "common/dynamic_section.h"
#include "sim/runtime/loader/vendors.h"

namespace hazard::standin {

#ifdef __aarch64__
constexpr unsigned kCopyRelocation = R_AARCH64_COPY;
#else
constexpr unsigned kCopyRelocation = R_X86_64_COPY;
#endif

// New contents for entries of one symbol table.
using SymbolEdits = std::map<ElfSymbol*, ElfSymbol>;

// The symbol table may share its pages with code or with data.
inline int protection_at(std::uintptr_t address) {
    int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (std::FILE* maps = std::fopen("/proc/self/maps", "re")) {
        std::uintptr_t start = 0, end = 0;
        char flags[5];
        while (std::fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &start, &end, flags) ==
               3) {
            if (start <= address && address < end) {
                protection = PROT_READ | (flags[1] == 'w' ? PROT_WRITE : 0) |
                             (flags[2] == 'x' ? PROT_EXEC : 0);
                break;
            }
        }
        std::fclose(maps);
    }
    return protection;
}

inline void write_symbols(const SymbolEdits& edits) {
    if (edits.empty()) {
        return;
    }
    const Word first = to_word(edits.begin()->first);
    const Word start = first - first % static_cast<Word>(getpagesize());
    const std::size_t size = to_word(edits.rbegin()->first + 1) - start;
    const int protection = protection_at(first);
    if (mprotect(reinterpret_cast<void*>(start), size, PROT_READ | PROT_WRITE) == 0) {
        for (const auto& [symbol, contents] : edits) {
            *symbol = contents;
        }
        mprotect(reinterpret_cast<void*>(start), size, protection);
    }
}

inline void* zeros() {
    constexpr std::size_t kSize = 64 << 10; // An import does not say how large its variable is.
    return mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// A function stops the program by name, and a variable holds zeros. The loader does not look a
// local symbol up: it adds its value to the object's base.
inline ElfSymbol defined_locally(ElfSymbol symbol, const char* name, Word base) {
    const bool is_variable = ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT;
    symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
    symbol.st_other = STV_HIDDEN;
    symbol.st_value = to_word(is_variable ? zeros() : stub_for(name)) - base;
    return symbol;
}

// The loader leaves the program's copy of a weak variable as zeros, if it finds no original.
inline ElfSymbol weakened(ElfSymbol symbol) {
    symbol.st_info = ELF64_ST_INFO(STB_WEAK, STT_OBJECT);
    return symbol;
}

template <class Next> const Next* step(const void* entry, std::size_t bytes) {
    return bytes != 0 ? reinterpret_cast<const Next*>(to_word(entry) + bytes) : nullptr;
}

// A reference with a version names its library. Of the others only the name can tell.
inline bool belongs_to(const Vendor& vendor, const DynamicSection& object,
                       const ElfSymbol& symbol) {
    constexpr int kVersionIndexMask = 0x7fff;
    const auto* versions = object.table<ElfW(Half)>(DT_VERSYM);
    const std::ptrdiff_t index = &symbol - object.table<ElfSymbol>(DT_SYMTAB);
    const int wanted = versions != nullptr ? versions[index] & kVersionIndexMask : 0;
    for (const auto* library = object.table<const ElfW(Verneed)>(DT_VERNEED); library != nullptr;
         library = step<ElfW(Verneed)>(library, library->vn_next)) {
        for (const auto* version = step<ElfW(Vernaux)>(library, library->vn_aux);
             version != nullptr; version = step<ElfW(Vernaux)>(version, version->vna_next)) {
            if (version->vna_other == wanted) {
                const char* file = object.text(library->vn_file);
                return starts_with(file, vendor.runtime) || vendor.has_library(file);
            }
        }
    }
    return vendor.has_symbol(object.text(symbol.st_name));
}

// These include the variables that a program keeps its own copy of.
inline std::set<ElfSymbol*> imports_of(const DynamicSection& object) {
    std::set<ElfSymbol*> symbols;
    object.for_each_relocation([&](const Relocation& one) {
        if (ELF64_ST_BIND(one.symbol.st_info) == STB_GLOBAL &&
            (one.symbol.st_shndx == SHN_UNDEF || one.type == kCopyRelocation)) {
            symbols.insert(&one.symbol);
        }
    });
    return symbols;
}

class MissingImports {
  public:
    // The object's definitions count from now on.
    void add_definitions(const link_map& object) {
        definers_.insert(&object);
        for (const auto& [importer, originals] : unsettled_) {
            SymbolEdits edits;
            for (const auto& [symbol, original] : originals) {
                if (defines(object, DynamicSection(*importer).text(original.st_name))) {
                    edits[symbol] = original;
                }
            }
            write_symbols(edits);
        }
    }

    void define_for(const link_map& importer, const Vendor& vendor) {
        const DynamicSection section(importer);
        SymbolEdits edits;
        for (ElfSymbol* symbol : imports_of(section)) {
            const char* name = section.text(symbol->st_name);
            const auto has_it = [&](const link_map* object) { return defines(*object, name); };
            if (!belongs_to(vendor, section, *symbol)) {
                continue;
            }
            if (symbol->st_shndx != SHN_UNDEF) {
                edits[symbol] = weakened(*symbol);
            } else if (std::none_of(definers_.begin(), definers_.end(), has_it)) {
                edits[symbol] = defined_locally(*symbol, name, importer.l_addr);
                unsettled_[&importer][symbol] = *symbol;
            }
        }
        write_symbols(edits);
    }

    // The objects so far have all their dependencies.
    void settle() { unsettled_.clear(); }

    void forget(const link_map& object) {
        definers_.erase(&object);
        unsettled_.erase(&object);
    }

  private:
    static bool defines(const link_map& object, const char* name) {
        return DynamicSection(object).address_of(name) != 0;
    }

    std::set<const link_map*> definers_;
    std::map<const link_map*, SymbolEdits> unsettled_; // What would undo each importer's edits.
};

} // namespace hazard::standin
