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
    explicit DynamicSection(const link_map& object) : DynamicSection(object.l_addr, object.l_ld) {}

    std::string_view soname() const;
    std::vector<std::string_view> needed() const;
    // These include the variables that a program keeps its own copy of.
    std::vector<Import> imports() const;
    // Null unless the object defines the symbol.
    const Symbol* definition(std::string_view name) const;

  private:
    ElfW(Xword) value(ElfW(Sxword) tag) const;
    template <class Entry> Entry* table(ElfW(Sxword) tag) const;
    std::set<std::size_t> imported_symbols() const;
    const Symbol* defined_at(std::size_t index, std::string_view name) const;
    std::map<unsigned, std::string_view> libraries_by_version() const;

    ElfW(Addr) base_;
    const ElfW(Dyn) * entries_;
};

inline bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}

// "cu" alone would also take curl_ and cufft.
inline bool is_named_with(std::string_view symbol, std::string_view prefix) {
    const char next = symbol.size() > prefix.size() ? symbol[prefix.size()] : '\0';
    return starts_with(symbol, prefix) && (prefix.back() == '_' || ('A' <= next && next <= 'Z'));
}

} // namespace hazard::standin
