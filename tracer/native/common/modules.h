// The loader's list of modules, and where each lies.
//
// glibc does not reset that list's lock in the child of a fork. If another thread was loading a
// library just then, the child can never take it. The host may not need to, so we must not either.
#pragma once

#include <link.h>

#include <string>
#include <vector>

#include "common/arguments.h"

namespace hazard {

// False in such a child. The unwinder may take the same lock, and dlopen may abort.
bool can_list_modules();

// Calls `visit` with each module, until it returns true. In such a child there are none.
template <class Visit> void for_each_module(Visit visit) {
    const auto call = [](dl_phdr_info* module, std::size_t, void* function) -> int {
        return (*static_cast<Visit*>(function))(*module);
    };
    if (can_list_modules()) {
        dl_iterate_phdr(call, &visit);
    }
}

// As the loader names them. The program itself is the empty string.
std::vector<std::string> loaded_libraries();

inline std::string_view file_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

inline bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}

// How many have been loaded and unloaded so far.
struct ModuleCounts {
    unsigned long long loads = 0;
    unsigned long long unloads = 0;
};

ModuleCounts count_modules();

struct AddressRange {
    Word start;
    Word end;

    bool holds(Word address) const { return address >= start && address < end; }
};

using ProgramHeader = ElfW(Phdr);

inline AddressRange range_of(const dl_phdr_info& module, const ProgramHeader& segment) {
    const Word start = module.dlpi_addr + segment.p_vaddr;
    return {start, start + segment.p_memsz};
}

// The module's segment of that type that holds `address`, or null.
const ProgramHeader* segment_at(const dl_phdr_info& module, ElfW(Word) type, Word address);

// The loaded segment, of any module, that holds `address`; failing that, just the address.
AddressRange segment_holding(Word address);

// From a module's first segment to its last. Other modules can lie in the holes between.
AddressRange extent_of(const dl_phdr_info& module);

} // namespace hazard
