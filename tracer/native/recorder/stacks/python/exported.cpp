#include "recorder/stacks/python/exported.h"

#include <cstring>

namespace hazard::python {
namespace {

const ElfW(Dyn) * dynamic_entries(const dl_phdr_info& module) {
    for (int index = 0; index < module.dlpi_phnum; ++index) {
        const ElfW(Phdr) & segment = module.dlpi_phdr[index];
        if (segment.p_type == PT_DYNAMIC) {
            return reinterpret_cast<const ElfW(Dyn)*>(module.dlpi_addr + segment.p_vaddr);
        }
    }
    return nullptr;
}

// The loader has added the base to these entries, unless they are read-only.
template <class Table> const Table* table_in(const dl_phdr_info& module, ElfW(Sxword) tag) {
    for (auto* entry = dynamic_entries(module); entry != nullptr && entry->d_tag != DT_NULL;
         ++entry) {
        if (entry->d_tag == tag) {
            const Word address = entry->d_un.d_ptr;
            return reinterpret_cast<const Table*>(
                address < module.dlpi_addr ? address + module.dlpi_addr : address);
        }
    }
    return nullptr;
}

} // namespace

ExportedSymbols::ExportedSymbols(const dl_phdr_info& module)
    : base_(module.dlpi_addr), symbols_(table_in<ElfW(Sym)>(module, DT_SYMTAB)),
      names_(table_in<char>(module, DT_STRTAB)),
      gnu_hash_(table_in<std::uint32_t>(module, DT_GNU_HASH)),
      old_hash_(table_in<std::uint32_t>(module, DT_HASH)) {}

Word ExportedSymbols::address_if_named(std::uint32_t index, const char* name) const {
    const ElfW(Sym) & symbol = symbols_[index];
    const bool matches =
        symbol.st_shndx != SHN_UNDEF && std::strcmp(names_ + symbol.st_name, name) == 0;
    return matches ? base_ + symbol.st_value : 0;
}

// A header, a filter of words, the buckets, and a hash for each symbol. An odd one ends a bucket.
Word ExportedSymbols::find_by_gnu_hash(const char* name) const {
    const std::uint32_t bucket_count = gnu_hash_[0];
    const std::uint32_t first_hashed = gnu_hash_[1];
    const std::uint32_t* buckets = gnu_hash_ + 4 + gnu_hash_[2] * (sizeof(Word) / 4);
    std::uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter) {
        hash = hash * 33 + static_cast<std::uint8_t>(*letter);
    }
    std::uint32_t index = bucket_count != 0 ? buckets[hash % bucket_count] : 0;
    for (bool is_over = index == 0 || index < first_hashed; !is_over; ++index) {
        if (const Word address = address_if_named(index, name)) {
            return address;
        }
        is_over = (buckets[bucket_count + index - first_hashed] & 1) != 0;
    }
    return 0;
}

Word ExportedSymbols::find(const char* name) const {
    if (symbols_ == nullptr || names_ == nullptr) {
        return 0;
    }
    if (gnu_hash_ != nullptr) {
        return find_by_gnu_hash(name);
    }
    const std::uint32_t count = old_hash_ != nullptr ? old_hash_[1] : 0;
    Word address = 0;
    for (std::uint32_t index = 0; index < count && address == 0; ++index) {
        address = address_if_named(index, name);
    }
    return address;
}

} // namespace hazard::python
