// Where ggml's functions are: in a shared library, or in a static copy.
#pragma once

#include <dlfcn.h>

#include "common/static_ggml.h"
#include "common/symbols.h"

namespace hazard::ggml {

struct Library {
    void* handle = nullptr;
    const StaticGgml* linked_in = nullptr; // If set, there is no handle.

    static Library at(const void* address) {
        const StaticGgml* copy = hazard_static_ggml;
        const bool is_static = copy != nullptr && copy->holds(to_word(address));
        return is_static ? Library{nullptr, copy} : Library{library_at(address)};
    }

    // The library of `function` in the ggml that `caller` uses. That is the one with the registry:
    // a static ggml's plugins bring a shared one along, which has none.
    static Library of(const char* function, const void* caller) {
        const StaticGgml* copy = hazard_static_ggml;
        if (copy != nullptr && find_definition("ggml_backend_unload", caller) == nullptr) {
            return {nullptr, copy};
        }
        return at(find_definition(function, caller));
    }

    void* find(const char* name) const {
        if (linked_in != nullptr) {
            return reinterpret_cast<void*>(linked_in->find(name).start);
        }
        void* address = handle != nullptr ? dlsym(handle, name) : nullptr;
        dlerror(); // The host must not find our failed look-ups there.
        return address;
    }

    std::string explain_absence(const std::string& function) const {
        return linked_in != nullptr ? linked_in->explain_absence(function)
                                    : "this ggml is not recognised: it has no " + function;
    }
};

} // namespace hazard::ggml
