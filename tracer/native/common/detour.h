// Hooks on functions whose calls the loader does not bind. A jump to the hook takes the place of
// the function's first instructions, which move to a stub nearby. For x86-64 only.
#pragma once

#include "common/modules.h"

namespace hazard {

struct Detour {
    const char* name;
    AnyFunction hook;
    AnyFunction* original; // Is set to what the hook calls in order to run the function.
};

// A Detour whose hook is `[[gnu::noinline]] Word enter(const Arguments&, AnyFunction original)`.
#define HAZARD_DETOUR(symbol, ...)                                                                 \
    [] {                                                                                           \
        static AnyFunction original;                                                               \
        const AnyFunction hook = [](HAZARD_ANY_PARAMETERS) {                                       \
            return __VA_ARGS__(HAZARD_ANY_ARGUMENTS, original);                                    \
        };                                                                                         \
        return Detour{#symbol, hook, &original};                                                   \
    }()

// Returns false, and leaves the function as it is, unless its first instructions can be moved.
//
// The function must make a call that its compiler could not follow. Otherwise its callers may keep
// values in registers that it is known to spare, and that the hook does not.
bool install_detour(AddressRange function, const Detour& detour);

} // namespace hazard
