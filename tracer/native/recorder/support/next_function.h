// A function of the C library that this library interposes.
#pragma once

#include <dlfcn.h>

#include <atomic>

namespace hazard {

// The loader calls some hooks, before any constructor has run, and dlsym itself may free.
template <class Function> class NextFunction {
  public:
    constexpr explicit NextFunction(const char* name) : name_(name) {}

    // Null only inside its own lookup.
    Function* get() {
        Function* function = if_known();
        return function != nullptr ? function : look_up();
    }

    Function* if_known() const { return function_.load(std::memory_order_acquire); }

  private:
    Function* look_up() {
        static thread_local bool is_looking __attribute__((tls_model("initial-exec"))) = false;
        if (is_looking) {
            return nullptr;
        }
        is_looking = true;
        auto* function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
        is_looking = false;
        function_.store(function, std::memory_order_release);
        return function;
    }

    const char* name_;
    std::atomic<Function*> function_{nullptr};
};

} // namespace hazard
