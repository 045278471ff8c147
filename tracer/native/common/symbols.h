// Finding the definitions that a preloaded library hides.
#pragma once

#include <atomic>

#include "common/modules.h"

namespace hazard {

// What `name` would mean to the code at `caller` without this library; null if nothing defines it.
void* find_definition(const char* name, const void* caller);

// The same, but only in the library at `caller` and those that it depends on.
void* find_among_dependencies(const char* name, const void* caller);

// The name of the module that holds `address`, and where it is loaded; empty or null if none does.
std::string_view file_name_at(const void* address);
const void* base_of_module(const void* address);

// A handle on the loaded library that holds `address`. Until it is closed, it keeps that loaded.
void* library_at(const void* address);

// Whether the library reaches its own function `name` through the dynamic linker, where a hook
// sees the call. One linked with -Bsymbolic-functions does not.
bool calls_through_linker(void* library, const char* name);

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[];
extern "C" __attribute__((visibility("hidden"))) const char __etext[];

// Whether `address` is code of the library that this file is linked into.
inline bool is_own_code(Word address) {
    return address >= to_word(__ehdr_start) && address < to_word(__etext);
}

// The function behind one exported hook.
class HiddenFunction {
  public:
    constexpr explicit HiddenFunction(const char* name) : name_(name) {}

    // The answer depends on the calling module: a library opened with RTLD_LOCAL is not in the
    // global scope, and a process may hold several versions of one.
    AnyFunction resolve(const void* caller) {
        const AnyFunction known = known_target(caller);
        return known != nullptr ? known : add_route(caller);
    }

    // Null at a module's first call.
    AnyFunction known_target(const void* caller) const {
        const Route* known = routes_.load(std::memory_order_acquire);
        while (known != nullptr && !known->callers.holds(to_word(caller))) {
            known = known->next;
        }
        return known != nullptr ? known->target : nullptr;
    }

  private:
    // One for each calling module. They are never freed.
    struct Route {
        AddressRange callers;
        AnyFunction target;
        const Route* next;
    };

    AnyFunction add_route(const void* caller);

    const char* name_;
    std::atomic<const Route*> routes_{nullptr};
};

[[gnu::noinline]] inline Word run_before(HiddenFunction& hidden, void (*prepare)(const void*),
                                         const Arguments& arguments, const void* caller) {
    const AnyFunction original = hidden.resolve(caller);
    if (original == nullptr) {
        return 0;
    }
    prepare(caller);
    return arguments.forward(original);
}

// Exports a hook that calls `prepare(caller)` ahead of the function that it hides.
#define HAZARD_RUN_BEFORE(symbol, prepare)                                                         \
    HAZARD_EXPORT Word symbol(HAZARD_ANY_PARAMETERS) {                                             \
        static HiddenFunction hidden(#symbol);                                                     \
        return run_before(hidden, prepare, HAZARD_ANY_ARGUMENTS, __builtin_return_address(0));     \
    }

} // namespace hazard
