// The C++ demangler, for the collector. Shipping one keeps function names, and the finding ids
// made from them, the same on machines with another C++ runtime or none.
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>

#include "common/arguments.h"

// Returns whether `symbol` is a C++ name. A long result is cut to `capacity`.
HAZARD_EXPORT bool hazard_demangle(const char* symbol, char* result, std::size_t capacity) {
    char* name = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
    if (name == nullptr) {
        return false;
    }
    std::snprintf(result, capacity, "%s", name);
    std::free(name);
    return true;
}
