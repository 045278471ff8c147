// The questions that the recorder puts to a BLAS library. None waits for the GPU.
#pragma once

#include "recorder/cuda_hip/call.h"

namespace hazard::blas {

// A function of the library that a call goes to, or of one that it depends on. Each thread needs
// its own. Never use it under the recorder's lock: it calls the loader.
class LibraryFunction {
  public:
    constexpr explicit LibraryFunction(const char* name) : name_(name) {}

    // Returns whether the function exists and succeeded.
    template <class... Words> bool operator()(const RuntimeCall& call, Words... words) {
        if (!library_.holds(to_word(call.callee()))) {
            const int saved_errno = errno;
            function_ =
                reinterpret_cast<AnyFunction>(find_among_dependencies(name_, call.callee()));
            library_ = segment_holding(to_word(call.callee()));
            errno = saved_errno;
        }
        return function_ != nullptr &&
               static_cast<int>(Arguments{{words...}}.forward(function_)) == 0;
    }

  private:
    const char* name_;
    CodeRange library_{0, 0};
    AnyFunction function_ = nullptr;
};

} // namespace hazard::blas
