// Primary and created contexts, and the runtime API's calls that come down to them.
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

constexpr unsigned kContextApiVersion = 3020;
constexpr size_t kEveryLimit = 1024;

Context& named_or_current(Context* handle) {
    return handle != nullptr ? resolve(handle) : current_context();
}

void create_context(Context*& context, unsigned flags, Device device) {
    context = &state().contexts.emplace_back(Context{device, false, flags, 1});
    push_context(*context);
}

void enable_peer(Device peer) {
    require(peer != current_context().device, Status::InvalidDevice);
    require(state().peers.emplace(this_thread.device, peer).second,
            Status::PeerAccessAlreadyEnabled);
}

void disable_peer(int peer) {
    const bool was_enabled = state().peers.erase({current_context().device, peer}) == 1;
    require(was_enabled, Status::PeerAccessNotEnabled);
}

} // namespace

DRIVER_CALL(DevicePrimaryCtxRetain, [](Context*& context, Device device) {
    context = &primary_context(device);
    ++context->references;
})
REVISED_DRIVER_CALL(DevicePrimaryCtxRelease, [](Device device) {
    Context& context = primary_context(device);
    require(context.references > 0, Status::InvalidContext);
    --context.references;
    if (!context.active()) {
        finish_device(device);
    }
})
DRIVER_CALL(DevicePrimaryCtxGetState, [](Device device, unsigned& flags, int& active) {
    flags = primary_context(device).flags;
    active = primary_context(device).active();
})
REVISED_DRIVER_CALL(DevicePrimaryCtxSetFlags,
                    [](Device device, unsigned flags) { primary_context(device).flags = flags; })
REVISED_DRIVER_CALL(DevicePrimaryCtxReset, [](Device device) {
    primary_context(device).flags = 0;
    finish_device(device);
})
CALL(DeviceReset, [] { finish_device(this_thread.device); })

DRIVER_V2_CALL(CtxCreate, create_context)
CU_CALL(CtxCreate_v3, [](Context*& context, void*, int, unsigned flags, Device device) {
    create_context(context, flags, device);
})
CU_CALL(CtxCreate_v4, [](Context*& context, void*, unsigned flags, Device device) {
    create_context(context, flags, device);
})
REVISED_DRIVER_CALL(CtxDestroy, [](Context& context) {
    require(!context.primary, Status::InvalidContext);
    finish_device(context.device);
    context.references = 0;
    if (top_context() == &context) {
        pop_context();
    }
})

REVISED_DRIVER_CALL(CtxPushCurrent, [](Context* handle) { push_context(known_context(handle)); })
REVISED_DRIVER_CALL(CtxPopCurrent, [](Context** popped) { put_if_wanted(popped, &pop_context()); })
DRIVER_CALL(CtxGetCurrent, [](Context*& context) { context = top_context(); })
DRIVER_CALL(CtxSetCurrent, [](Context* handle) {
    set_context(handle != nullptr ? &known_context(handle) : nullptr);
})

QUERY_CALL(SetDevice, [](Device device) { use_primary_context(device); })
QUERY_CALL(GetDevice, [](int& device) { device = this_thread.device; })
DRIVER_CALL(CtxGetDevice, [](int& device) { device = current_context().device; })
CU_CALL(CtxGetDevice_v2, [](int& device, Context* of) { device = named_or_current(of).device; })
CU_CALL(CtxGetId, [](Context* of, Word& id) { id = to_word(&named_or_current(of)); })
DRIVER_CALL(CtxGetApiVersion, [](Context* of, unsigned& version) {
    named_or_current(of);
    version = kContextApiVersion;
})

CALL(DeviceSynchronize, [] { synchronize_device(this_thread.device); })
DRIVER_CALL(CtxSynchronize, [] { synchronize_device(current_context().device); })
CU_CALL(CtxSynchronize_v2, [](Context* of) { synchronize_device(named_or_current(of).device); })

CALL(DeviceEnablePeerAccess, enable_peer)
CALL(DeviceDisablePeerAccess, disable_peer)
DRIVER_CALL(CtxEnablePeerAccess, [](Context& peer) { enable_peer(Device{peer.device}); })
DRIVER_CALL(CtxDisablePeerAccess, [](Context& peer) { disable_peer(peer.device); })

CALL(GetDeviceFlags, [](unsigned& flags) { flags = current_context().flags; })
CALL(SetDeviceFlags, [](unsigned flags) { current_context().flags = flags; })
DRIVER_CALL(CtxGetFlags, like::cudaGetDeviceFlags)
CU_CALL(CtxSetFlags, like::cudaSetDeviceFlags)

// Settings that only kernels would notice.
DRIVER_CALL(CtxSetCacheConfig, [] { current_context(); })
CALL(DeviceSetLimit, do_nothing)
CALL(DeviceGetLimit, [](size_t& value) { value = kEveryLimit; })
CU_CALL(CtxSetLimit, like::cuCtxSetCacheConfig)
CU_CALL(CtxGetLimit, like::cudaDeviceGetLimit)

} // namespace hazard::standin
