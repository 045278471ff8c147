// What a mapped ELF object says about the libraries and symbols that it needs.
#pragma once

#include <link.h>

#include <map>
#include <set>
#include <string_view>
#include <vector>

namespace hazard::standin {

using Symbol = ElfW(Sym);

struct Import {
    Symbol* symbol;
    std::string_view name;
    std::string_view library; // Known only if the reference has a version.
};

class DynamicSection {
  public:
    DynamicSection(ElfW(Addr) base, const ElfW(Dyn) * entries) : base_(base), entries_(entries) {}

    std::vector<std::string_view> needed() const;
    std::vector<Import> imports() const;
    // Only for an object that has DT_HASH: nothing else gives the number of symbols.
    std::set<std::string_view> exports() const;

  private:
    ElfW(Xword) value(ElfW(Sxword) tag) const;
    template <class Entry> Entry* table(ElfW(Sxword) tag) const;
    std::set<std::size_t> relocated_symbols() const;
    std::map<unsigned, std::string_view> libraries_by_version() const;

    ElfW(Addr) base_;
    const ElfW(Dyn) * entries_;
};

inline bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}

} // namespace hazard::standin
