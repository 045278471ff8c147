// Takes the machine's other accelerators, and BLAS, out of ggml's registry.
//
// Backends can be loaded at any time, so the functions that list them are interposed, and each
// brings the registry up to date first.
#include <algorithm>
#include <string_view>

#include "common/symbols.h"
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

// A backend that is not listed may be someone's own, written over the runtime that is stood in for.
constexpr std::string_view kOtherBackends[] = {
    kIsHip ? "CUDA" : "ROCm", "BLAS", "CANN", "MUSA", "OpenCL", "SYCL", "Vulkan", "WebGPU",
};

template <class Function> Function* find_function(const char* name, const void* caller) {
    return reinterpret_cast<Function*>(find_definition(name, caller));
}

void hide_other_backends(const void* caller) {
    auto* count = find_function<std::size_t()>("ggml_backend_reg_count", caller);
    auto* get = find_function<void*(std::size_t)>("ggml_backend_reg_get", caller);
    auto* name = find_function<const char*(void*)>("ggml_backend_reg_name", caller);
    auto* unload = find_function<void(void*)>("ggml_backend_unload", caller);
    if (count == nullptr || get == nullptr || name == nullptr || unload == nullptr) {
        return;
    }
    for (std::size_t index = count(); index-- > 0;) {
        void* backend = get(index);
        if (std::count(std::begin(kOtherBackends), std::end(kOtherBackends), name(backend)) > 0) {
            // Keeps a plugin's code loaded: the program may still hold a pointer into it.
            library_at(name(backend));
            unload(backend);
        }
    }
}

void update_registry(const void* caller) {
    static std::mutex mutex;
    static thread_local bool busy = false;
    if (!busy) {
        const std::lock_guard lock(mutex);
        busy = true;
        hide_other_backends(caller);
        busy = false;
    }
}

} // namespace

HAZARD_RUN_BEFORE(ggml_backend_reg_count, update_registry)
HAZARD_RUN_BEFORE(ggml_backend_dev_count, update_registry)
HAZARD_RUN_BEFORE(ggml_backend_dev_by_name, update_registry)
HAZARD_RUN_BEFORE(ggml_backend_dev_by_type, update_registry)

} // namespace hazard::standin
