#include "recorder/cuda_hip/dispatch.h"

#include "recorder/cuda_hip/driver.h"
#include "recorder/cuda_hip/lookup/imports.h"

namespace hazard::runtime {
namespace {

// "Shared object symbol not found", in both runtimes and the driver.
constexpr Word kNoSuchFunction = 302;

thread_local bool inside_runtime = false;

class RuntimeScope {
  public:
    RuntimeScope() {
        inside_runtime = true;
        CallbackEvidence::enter_call();
    }
    ~RuntimeScope() {
        inside_runtime = false;
        CallbackEvidence::leave_call();
    }
};

} // namespace

bool is_inside_runtime() {
    return inside_runtime;
}

Word dispatch(const Hook& hook, AnyFunction original, RuntimeCall::Words&& arguments) {
    const auto target = reinterpret_cast<RuntimeCall::Target>(to_word(original));
    RuntimeCall call(hook.function, target, arguments);
    const bool is_driver = hook.function.api == Api::Driver;
    if (hook.function.api == Api::Lookup) {
        hook.action(call); // A library that starts up inside a call keeps what it finds for later.
    } else if (inside_runtime || !is_recording()) {
        call.forward();
    } else {
        const guards::Pause pause;
        const RuntimeScope scope;
        if (is_driver) {
            follow_current_context();
        }
        hook.action(call);
    }
    if (!inside_runtime) {
        insert_due_waits(is_driver);
    }
    return call.returned();
}

// One copy serves every function, so that little code needs to stay in the cache.
[[gnu::noinline]] Word dispatch(const Hook& hook, HiddenFunction& hidden, const void* caller,
                                RuntimeCall::Words&& arguments) {
    AnyFunction original = hidden.known_target(caller);
    if (original == nullptr) {
        watch_imports(); // The caller may have been loaded just now.
        original = hidden.resolve(caller);
    }
    return original != nullptr ? dispatch(hook, original, std::move(arguments)) : kNoSuchFunction;
}

} // namespace hazard::runtime
