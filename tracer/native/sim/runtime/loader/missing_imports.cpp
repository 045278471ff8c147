#include "sim/runtime/loader/missing_imports.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "common/arguments.h"
#include "sim/runtime/loader/stubs.h"

namespace hazard::standin {
namespace {

// An import does not say how large its variable is.
constexpr std::size_t kSizeOfVariable = 64 << 10;

// New contents for entries of one symbol table.
using SymbolEdits = std::map<Symbol*, Symbol>;

// The symbol table may share its pages with code or with data.
int protection_at(std::uintptr_t address) {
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

void write_symbols(const SymbolEdits& edits) {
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

void* zeros() {
    return mmap(nullptr, kSizeOfVariable, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                0);
}

// A function stops the program by name, and a variable holds zeros. The loader does not look a
// local symbol up: it adds its value to the object's base.
Symbol defined_locally(const Import& import, ElfW(Addr) base) {
    Symbol symbol = *import.symbol;
    const bool is_variable = ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT;
    symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
    symbol.st_other = STV_HIDDEN;
    symbol.st_value = to_word(is_variable ? zeros() : stub_for(import.name)) - base;
    return symbol;
}

// The loader leaves the program's copy of a weak variable as zeros, if it finds no original.
Symbol weakened(Symbol symbol) {
    symbol.st_info = ELF64_ST_INFO(STB_WEAK, STT_OBJECT);
    return symbol;
}

// A reference with a version names its library. Of the others only the name can tell.
bool belongs_to(const Import& import, const Vendor& vendor) {
    if (import.library.empty()) {
        return vendor.has_symbol(import.name);
    }
    return starts_with(import.library, vendor.runtime) || vendor.has_library(import.library);
}

} // namespace

void MissingImports::add_definitions(const link_map& object) {
    definers_.push_back(&object);
    const DynamicSection section(object);
    for (const auto& [importer, imports] : unsettled_) {
        SymbolEdits edits;
        for (const auto& [import, original] : imports) {
            if (section.address_of(import.name) != 0) {
                edits[import.symbol] = original;
            }
        }
        write_symbols(edits);
    }
}

void MissingImports::define_for(const link_map& importer, const Vendor& vendor) {
    SymbolEdits edits;
    for (const Import& import : imports_of(DynamicSection(importer))) {
        if (ELF64_ST_BIND(import.symbol->st_info) != STB_GLOBAL || !belongs_to(import, vendor)) {
            continue;
        }
        if (import.symbol->st_shndx != SHN_UNDEF) {
            edits[import.symbol] = weakened(*import.symbol);
        } else if (!is_defined(import.name)) {
            edits[import.symbol] = defined_locally(import, importer.l_addr);
            unsettled_[&importer].push_back({import, *import.symbol});
        }
    }
    write_symbols(edits);
}

void MissingImports::forget(const link_map& object) {
    definers_.erase(std::remove(definers_.begin(), definers_.end(), &object), definers_.end());
    unsettled_.erase(&object);
}

bool MissingImports::is_defined(std::string_view name) const {
    return std::any_of(definers_.begin(), definers_.end(), [&](const link_map* object) {
        return DynamicSection(*object).address_of(name) != 0;
    });
}

} // namespace hazard::standin
