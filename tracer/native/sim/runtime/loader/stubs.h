// What stands in for a function that the stand-in lacks: it stops the program, by name.
#pragma once

#include "common/modules.h"

namespace hazard::standin {

[[noreturn]] void stop_as_unsupported(const std::string& what);

// The same name always gets the same stub. The caller holds a lock.
void* stub_for(std::string_view name);

// "cu" alone would also take curl_ and cufft.
inline bool is_named_with(std::string_view symbol, std::string_view prefix) {
    const char next = symbol.size() > prefix.size() ? symbol[prefix.size()] : '\0';
    return starts_with(symbol, prefix) && (prefix.back() == '_' || ('A' <= next && next <= 'Z'));
}

} // namespace hazard::standin
