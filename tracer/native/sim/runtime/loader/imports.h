// The symbols that a mapped ELF object needs from others.
#pragma once

#include <map>
#include <set>

#include "common/dynamic_section.h"
#include "common/modules.h"

namespace hazard::standin {

using Symbol = ElfSymbol;

struct Import {
    Symbol* symbol;
    std::string_view name;
    std::string_view library; // Known only if the reference has a version.
};

// These include the variables that a program keeps its own copy of.
std::vector<Import> imports_of(const DynamicSection& object);

// "cu" alone would also take curl_ and cufft.
inline bool is_named_with(std::string_view symbol, std::string_view prefix) {
    const char next = symbol.size() > prefix.size() ? symbol[prefix.size()] : '\0';
    return starts_with(symbol, prefix) && (prefix.back() == '_' || ('A' <= next && next <= 'Z'));
}

} // namespace hazard::standin
