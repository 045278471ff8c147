// Finding the definitions that a preloaded library hides.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "common/arguments.h"

namespace hazard {

// What `name` would mean to the code at `caller` without this library; null if nothing defines it.
void* find_definition(const char* name, const void* caller);

// As the loader names them. The program itself is the empty string.
std::vector<std::string> loaded_libraries();

// A handle on the loaded library that holds `address`. Until it is closed, it keeps that loaded.
void* library_at(const void* address);

// Whether the library reaches its own function `name` through the dynamic linker, where a hook
// sees the call. One linked with -Bsymbolic-functions does not.
bool calls_through_linker(void* library, const char* name);

// Whether `address` is code of the library that this file is linked into.
bool is_own_code(Word address);

// The function behind one exported hook.
class HiddenFunction {
  public:
    constexpr explicit HiddenFunction(const char* name) : name_(name) {}

    // The answer depends on the calling module: a library opened with RTLD_LOCAL is not in the
    // global scope, and a process may hold several versions of one.
    AnyFunction resolve(const void* caller);

  private:
    struct Route;

    const char* name_;
    std::atomic<const Route*> routes_{nullptr};
};

} // namespace hazard
