// Exports a hook for each function of functions.def, and finds one by its name.
//
// These symbols are unversioned, so they win over every version of the real ones.
#include "recorder/cuda_hip/blas/hooks.h"
#include "recorder/cuda_hip/dispatch.h"
#include "recorder/cuda_hip/hooks.h"

namespace hazard::runtime {

#define HOOK(symbol, layer, per_thread, api, action)                                               \
    constexpr Hook hook_##symbol{{#symbol, Layer::layer, per_thread, Api::api},                    \
                                 [](RuntimeCall& call) { action; }};                               \
    HAZARD_EXPORT Word symbol(HAZARD_RUNTIME_PARAMETERS) {                                         \
        static HiddenFunction hidden(#symbol);                                                     \
        return dispatch(hook_##symbol, hidden, __builtin_return_address(0),                        \
                        HAZARD_RUNTIME_ARGUMENTS);                                                 \
    }
#include "recorder/cuda_hip/functions.def"
#undef HOOK

const Hook* find_hook(std::string_view name) {
#define HOOK(symbol, ...) &hook_##symbol,
    static constexpr const Hook* kHooks[] = {
#include "recorder/cuda_hip/functions.def"
    };
#undef HOOK
    for (const Hook* hook : kHooks) {
        if (name == hook->function.name) {
            return hook;
        }
    }
    return nullptr;
}

} // namespace hazard::runtime
