#include "common/symbols.h"

#include <dlfcn.h>
#include <link.h>

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[];
extern "C" __attribute__((visibility("hidden"))) const char __etext[];

namespace hazard {
namespace {

void* foreign_symbol(void* library, const char* name) {
    void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
    return is_own_code(to_word(symbol)) ? nullptr : symbol;
}

void* search_all_libraries(const char* name) {
    for (const std::string& path : loaded_libraries()) {
        void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        if (library == nullptr) {
            continue;
        }
        if (void* symbol = foreign_symbol(library, name)) {
            return symbol;
        }
        dlclose(library);
    }
    return nullptr;
}

Word dynamic_entry(const link_map& library, ElfW(Sxword) tag) {
    for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }
    return 0;
}

// The loader makes these addresses absolute only where the dynamic section is writable.
template <class Entry> const Entry* dynamic_table(const link_map& library, ElfW(Sxword) tag) {
    const Word address = dynamic_entry(library, tag);
    return reinterpret_cast<const Entry*>(address < library.l_addr ? address + library.l_addr
                                                                   : address);
}

bool relocates(const link_map& library, ElfW(Sxword) table, ElfW(Sxword) size, const char* name) {
    const auto* relocations = dynamic_table<ElfW(Rela)>(library, table);
    const auto* symbols = dynamic_table<ElfW(Sym)>(library, DT_SYMTAB);
    const auto* names = dynamic_table<char>(library, DT_STRTAB);
    const std::size_t count = dynamic_entry(library, size) / sizeof(ElfW(Rela));
    for (std::size_t index = 0; index < count; ++index) {
        const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(relocations[index].r_info)];
        if (std::strcmp(names + symbol.st_name, name) == 0) {
            return true;
        }
    }
    return false;
}

struct LocalLookup {
    const HiddenFunction* function;
    const void* caller;
    AnyFunction target;
};

constexpr std::size_t kRememberedLookups = 61;
thread_local LocalLookup local_lookups[kRememberedLookups];

} // namespace

std::vector<std::string> loaded_libraries() {
    std::vector<std::string> paths;
    const auto collect = [](dl_phdr_info* library, std::size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(collect, &paths);
    return paths;
}

bool is_own_code(Word address) {
    return address >= to_word(__ehdr_start) && address < to_word(__etext);
}

void* library_at(const void* address) {
    Dl_info place{};
    if (dladdr(address, &place) == 0) {
        return nullptr;
    }
    return dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void* find_definition(const char* name, const void* caller) {
    void* symbol = dlsym(RTLD_NEXT, name);
    if (symbol == nullptr) {
        symbol = foreign_symbol(library_at(caller), name);
    }
    if (symbol == nullptr) {
        symbol = search_all_libraries(name);
    }
    dlerror(); // The host must not find our failed look-ups there.
    return symbol;
}

bool calls_through_linker(void* library, const char* name) {
    link_map* map = nullptr;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) {
        return false;
    }
    return relocates(*map, DT_JMPREL, DT_PLTRELSZ, name) ||
           relocates(*map, DT_RELA, DT_RELASZ, name);
}

AnyFunction HiddenFunction::resolve(const void* caller) {
    if (AnyFunction known = global_.load(std::memory_order_acquire)) {
        return known;
    }
    LocalLookup& lookup = local_lookups[(to_word(caller) ^ to_word(this)) % kRememberedLookups];
    if (lookup.function == this && lookup.caller == caller) {
        return lookup.target;
    }
    void* symbol = find_definition(name_, caller);
    if (symbol == nullptr) {
        return nullptr;
    }
    library_at(symbol);
    lookup = {this, caller, reinterpret_cast<AnyFunction>(symbol)};
    if (dlsym(RTLD_NEXT, name_) == symbol) {
        global_.store(lookup.target, std::memory_order_release);
    }
    dlerror();
    return lookup.target;
}

} // namespace hazard
