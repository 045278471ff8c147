// Exports each function of functions.def, and sends its calls to its hook. The hooks are defined
// in headers, so that a new one needs no declaration.
#include "recorder/cuda_hip/hooks/batches.h"
#include "recorder/cuda_hip/hooks/blas.h"
#include "recorder/cuda_hip/hooks/collectives.h"
#include "recorder/cuda_hip/hooks/graphs.h"
#include "recorder/cuda_hip/hooks/launches.h"
#include "recorder/cuda_hip/hooks/lookups.h"
#include "recorder/cuda_hip/hooks/modules.h"
#include "recorder/cuda_hip/hooks/variables.h"
#include "recorder/pytorch/attach.h"

namespace hazard::runtime {
namespace {

// "Shared object symbol not found", in both runtimes and the driver.
constexpr Word kNoSuchFunction = 302;

struct RuntimeScope {
    RuntimeScope() {
        is_inside_runtime = true;
        CallbackEvidence::enter_call();
    }
    ~RuntimeScope() {
        is_inside_runtime = false;
        CallbackEvidence::leave_call();
    }
};

// One copy serves every function, so that little code needs to stay in the cache.
[[gnu::noinline]] Word dispatch_linked(const RuntimeHook& hook, HiddenFunction& hidden,
                                       const void* caller, RuntimeWords&& words) {
    AnyFunction callee = hidden.known_target(caller);
    if (callee == nullptr) {
        watch_imports(); // The caller may have been loaded just now.
        pytorch::attach_if_caller(caller);
        callee = hidden.resolve(caller);
    }
    return callee != nullptr ? dispatch(hook, to_word(callee), std::move(words)) : kNoSuchFunction;
}

} // namespace

Word dispatch(const RuntimeHook& hook, Word callee, RuntimeWords&& words) {
    RuntimeCall call{&hook.function, callee, words};
    if (hook.function.is_lookup) {
        hook.action(call); // A library that starts up inside a call keeps what it finds for later.
    } else if (is_inside_runtime || !is_recording()) {
        call.forward();
    } else {
        const guards::Pause pause;
        const RuntimeScope scope;
        if (hook.function.is_driver) {
            follow_current_context();
        }
        if (hook.function.may_order) {
            pytorch::OperatorCall::expect_ordering();
        }
        hook.action(call);
    }
    if (!is_inside_runtime) {
        insert_due_waits(hook.function.is_driver);
    }
    return call.returned;
}

// These symbols are unversioned, so they win over every version of the real ones.
#define HOOK(symbol, action)                                                                       \
    constexpr RuntimeHook hook_##symbol{RuntimeFunction(#symbol),                                  \
                                        [](RuntimeCall& call) { action; }};                        \
    HAZARD_EXPORT Word symbol(HAZARD_RUNTIME_PARAMETERS) {                                         \
        static HiddenFunction hidden(#symbol);                                                     \
        return dispatch_linked(hook_##symbol, hidden, __builtin_return_address(0),                 \
                               HAZARD_RUNTIME_ARGUMENTS);                                          \
    }
#include "recorder/cuda_hip/functions.def"
#undef HOOK

const RuntimeHook* find_hook(std::string_view name) {
#define HOOK(symbol, action) &hook_##symbol,
    static constexpr const RuntimeHook* kHooks[] = {
#include "recorder/cuda_hip/functions.def"
    };
#undef HOOK
    for (const RuntimeHook* hook : kHooks) {
        if (name == hook->function.name) {
            return hook;
        }
    }
    return nullptr;
}

} // namespace hazard::runtime
