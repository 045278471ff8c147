// A vendor's library, called without its headers.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

#include "api.h"

namespace gpu {

class Library {
  public:
    // Opens the first that is there.
    Library(std::initializer_list<const char*> names, const char* absence) {
        for (const char* name : names) {
            if ((handle_ = dlopen(name, RTLD_LAZY)) != nullptr) {
                return;
            }
        }
        skip(absence);
    }

    bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }

    // The arguments must have the sizes of the function's parameters.
    template <class... Arguments> void call(const char* name, Arguments... arguments) const {
        constexpr int kNotFound = 500;
        const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
        must(function != nullptr ? function(arguments...) : kNotFound, name);
    }

    // Returns what the function writes through its first parameter.
    template <class Result = void*, class... Arguments>
    Result make(const char* name, Arguments... arguments) const {
        Result result{};
        call(name, &result, arguments...);
        return result;
    }

  private:
    void* handle_ = nullptr;
};

} // namespace gpu
