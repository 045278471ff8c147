#include "recorder/cuda_hip/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>

#include "common/modules.h"
#include "common/symbols.h"
#include "recorder/cuda_hip/streams.h"

namespace hazard::runtime {

// The handle stays open, so that the function stays valid.
bool DriverFunction::exists() {
    if (!is_settled_.load(std::memory_order_acquire) && can_list_modules()) {
        const int saved_errno = errno;
        if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
            function_ = reinterpret_cast<AnyFunction>(dlsym(driver, name_));
            is_settled_.store(true, std::memory_order_release);
        }
        dlerror();
        errno = saved_errno;
    }
    return function_.load(std::memory_order_relaxed) != nullptr;
}

bool ask_runtime(const void* callee, const char* name, const Arguments& arguments) {
    struct Found {
        const void* callee;
        const char* name;
        void* function;
    };
    // The runtime stays loaded once it has been called, and asking the loader is slow.
    thread_local Found recent[4] = {};
    const auto is_it = [&](const Found& one) { return one.callee == callee && one.name == name; };
    Found* found = std::find_if(std::begin(recent), std::end(recent), is_it);
    if (found == std::end(recent)) {
        const int saved_errno = errno;
        std::rotate(recent, std::end(recent) - 1, std::end(recent));
        *(found = recent) = {callee, name, find_among_dependencies(name, callee)};
        dlerror();
        errno = saved_errno;
    }
    const auto function = reinterpret_cast<AnyFunction>(found->function);
    return function != nullptr && static_cast<int>(arguments.forward(function)) == 0;
}

void follow_current_context() {
    static DriverFunction get_device("cuCtxGetDevice");
    int device = 0;
    if (get_device(to_word(&device))) {
        current_device(Layer::Cuda) = device;
    }
}

} // namespace hazard::runtime
