// Primary and created contexts. HIP has the same calls.
#include "sim/runtime/api/api.h"

namespace hazard::standin {
namespace {

constexpr unsigned kContextApiVersion = 3020;
constexpr std::size_t kEveryLimit = 1024;

Context& primary_context(Runtime& runtime, int device) {
    runtime.check_device(device);
    return runtime.contexts.primary(device);
}

Context& named_or_current(Runtime& runtime, Handle handle) {
    return handle != nullptr ? runtime.contexts.named(handle) : current_context();
}

void create_context(Runtime& runtime, Handle* handle, unsigned flags, int device) {
    runtime.check_device(device);
    require(handle != nullptr);
    push_context(runtime.contexts.create(device, flags));
    *handle = top_context();
}

void destroy_context(Runtime& runtime, Context& context) {
    require(!context.primary, Status::InvalidContext);
    runtime.streams.synchronize_device(context.device);
    context.references = 0;
    if (top_context() == &context) {
        pop_context();
    }
}

void release_primary(Runtime& runtime, Context& context) {
    require(context.references > 0, Status::InvalidContext);
    --context.references;
    if (!context.active()) {
        runtime.streams.synchronize_device(context.device);
    }
}

void pop_into(Handle* handle) {
    Context& popped = pop_context();
    if (handle != nullptr) {
        *handle = &popped;
    }
}

} // namespace

DRIVER_CALL(DevicePrimaryCtxRetain, , (Handle * handle, int device), {
    Context& context = primary_context(runtime, device);
    at(handle) = &context;
    ++context.references;
})

DRIVER_CALL(DevicePrimaryCtxGetState, , (int device, unsigned* flags, int* active), {
    at(flags) = primary_context(runtime, device).flags;
    at(active) = primary_context(runtime, device).active();
})

REVISED_DRIVER_CALL(DevicePrimaryCtxRelease, (int device),
                    { release_primary(runtime, primary_context(runtime, device)); })
REVISED_DRIVER_CALL(DevicePrimaryCtxSetFlags, (int device, unsigned flags),
                    { primary_context(runtime, device).flags = flags; })
REVISED_DRIVER_CALL(DevicePrimaryCtxReset, (int device), {
    primary_context(runtime, device).flags = 0;
    runtime.streams.synchronize_device(device);
})

DRIVER_CALL(CtxCreate, _v2, (Handle * handle, unsigned flags, int device),
            { create_context(runtime, handle, flags, device); })
CU_CALL(CtxCreate_v3, (Handle * handle, void*, int, unsigned flags, int device),
        { create_context(runtime, handle, flags, device); })
CU_CALL(CtxCreate_v4, (Handle * handle, void*, unsigned flags, int device),
        { create_context(runtime, handle, flags, device); })
REVISED_DRIVER_CALL(CtxDestroy, (Handle handle),
                    { destroy_context(runtime, runtime.contexts.named(handle)); })

REVISED_DRIVER_CALL(CtxPushCurrent, (Handle handle),
                    { push_context(runtime.contexts.known(handle)); })
REVISED_DRIVER_CALL(CtxPopCurrent, (Handle * handle), { pop_into(handle); })
DRIVER_CALL(CtxSetCurrent, , (Handle handle),
            { set_context(handle != nullptr ? &runtime.contexts.known(handle) : nullptr); })
DRIVER_CALL(CtxGetCurrent, , (Handle * handle), { at(handle) = top_context(); })

DRIVER_CALL(CtxGetDevice, , (int* device), { at(device) = current_context().device; })
CU_CALL(CtxGetDevice_v2, (int* device, Handle handle),
        { at(device) = named_or_current(runtime, handle).device; })

DRIVER_CALL(CtxSynchronize, , (), { runtime.synchronize(current_context().device); })
CU_CALL(CtxSynchronize_v2, (Handle handle),
        { runtime.synchronize(named_or_current(runtime, handle).device); })

DRIVER_CALL(CtxEnablePeerAccess, , (Handle peer, unsigned),
            { runtime.enable_peer(runtime.contexts.named(peer).device); })
DRIVER_CALL(CtxDisablePeerAccess, , (Handle peer),
            { runtime.disable_peer(runtime.contexts.named(peer).device); })

DRIVER_CALL(CtxGetFlags, , (unsigned* flags), { at(flags) = current_context().flags; })
CU_CALL(CtxSetFlags, (unsigned flags), { current_context().flags = flags; })

CU_CALL(CtxGetId, (Handle handle, unsigned long long* id),
        { at(id) = to_word(&named_or_current(runtime, handle)); })

DRIVER_CALL(CtxGetApiVersion, , (Handle handle, unsigned* version), {
    named_or_current(runtime, handle);
    at(version) = kContextApiVersion;
})

// Settings that only kernels would notice.
DRIVER_CALL(CtxSetCacheConfig, , (), { current_context(); })
CU_CALL(CtxSetLimit, (), { current_context(); })
CU_CALL(CtxGetLimit, (std::size_t* value), { at(value) = kEveryLimit; })
CALL(DeviceSetLimit, (), {})
CALL(DeviceGetLimit, (std::size_t* value), { at(value) = kEveryLimit; })

} // namespace hazard::standin
