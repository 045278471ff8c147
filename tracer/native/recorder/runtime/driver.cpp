#include "recorder/runtime/driver.h"

#include <dlfcn.h>

#include <cerrno>

#include "common/modules.h"
#include "recorder/runtime/streams.h"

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

void follow_current_context() {
    static DriverFunction get_device("cuCtxGetDevice");
    int device = 0;
    if (get_device(to_word(&device))) {
        current_device(Layer::Cuda) = device;
    }
}

} // namespace hazard::runtime
