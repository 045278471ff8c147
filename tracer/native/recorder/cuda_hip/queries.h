// The functions by which the recorder asks a driver or a library. None waits for the GPU. They may
// call the loader, so never use one under the recorder's lock.
#pragma once

#include <dlfcn.h>

#include "common/modules.h"
#include "recorder/cuda_hip/call.h"

namespace hazard {

// Returns the function's status, or -1 for a null one.
template <class... Words> int status_of(void* function, Words... words) {
    const auto callable = reinterpret_cast<AnyFunction>(function);
    return function != nullptr ? static_cast<int>(Arguments{{words...}}.forward(callable)) : -1;
}

// A function of CUDA's driver, which unlike the runtime keeps no last error that it could change.
class DriverFunction {
  public:
    constexpr explicit DriverFunction(const char* name) : name_(name) {}

    // Null until the program has loaded the driver. Its handle stays open, so this stays valid.
    void* get() {
        if (!is_settled_.load(std::memory_order_acquire) && can_list_modules()) {
            const int saved_errno = errno;
            if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
                function_ = dlsym(driver, name_);
                is_settled_.store(true, std::memory_order_release);
            }
            dlerror();
            errno = saved_errno;
        }
        return function_.load(std::memory_order_relaxed);
    }

    // Returns whether it exists and succeeded.
    template <class... Words> bool operator()(Words... words) {
        return status_of(get(), words...) == 0;
    }

  private:
    const char* name_;
    std::atomic<void*> function_{nullptr};
    std::atomic<bool> is_settled_{false};
};

// A function of the library that a call goes to, or of one that it depends on. Each thread needs
// its own. HIP overwrites the thread's last error, so use it ahead of the program's own call.
class LibraryFunction {
  public:
    constexpr LibraryFunction(const char* in_cuda, const char* in_hip) : names_{in_cuda, in_hip} {}

    // Returns whether it exists and succeeded.
    template <class... Words> bool operator()(const RuntimeCall& call, Words... words) {
        const char* name = names_[call.is_hip()];
        if (name != found_name_ || !library_.holds(call.callee)) {
            const int saved_errno = errno;
            function_ = find_among_dependencies(name, reinterpret_cast<void*>(call.callee));
            found_name_ = name;
            library_ = segment_holding(call.callee);
            dlerror();
            errno = saved_errno;
        }
        return status_of(function_, words...) == 0;
    }

  private:
    const char* names_[2];
    const char* found_name_ = nullptr;
    AddressRange library_{0, 0};
    void* function_ = nullptr;
};

} // namespace hazard
