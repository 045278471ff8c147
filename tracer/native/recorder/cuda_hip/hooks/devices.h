// Devices, and the driver's contexts. Each context is taken for its device.
#pragma once

#include "recorder/cuda_hip/hooks/streams.h"
#include "recorder/cuda_hip/queries.h"

namespace hazard::runtime {

inline void set_device(RuntimeCall& call) {
    if (call.forward()) {
        current_device(call.function->layer) = call.integer(0);
        forget_handles();
    }
}

inline void set_device_flags(Recorder& recorder, const RuntimeCall& call) {
    const std::string& device = call.legacy_stream(recorder).device;
    if (call.has_flag(0, kSyncMemopsFlag)) {
        recorder.streams.synchronizing_devices.insert(device);
    } else {
        recorder.streams.synchronizing_devices.erase(device);
    }
}

inline Wait enter_device_wait(Recorder& recorder, const RuntimeCall& call) {
    const Queue& legacy = call.legacy_stream(recorder);
    return recorder.enter_wait(ordering_event(Operation::DeviceSynchronize, &legacy, nullptr),
                               recorder.queues.clock_of_device(legacy, false),
                               call.origin(Operation::DeviceSynchronize));
}

// The device's memory goes with it, so nothing may be compared afterwards.
inline Wait enter_reset(Recorder& recorder, const RuntimeCall& call) {
    const Wait wait = enter_device_wait(recorder, call);
    recorder.retire(wait.clock);
    recorder.watch.distrust_buffers();
    recorder.buffers.release(call.legacy_stream(recorder).device);
    return wait;
}

// Makes the device of this thread's context its current one. The driver is asked each time,
// because a static cudart also changes the context through calls that have no public name.
inline void follow_current_context() {
    static DriverFunction get_device("cuCtxGetDevice");
    int device = 0;
    if (get_device(to_word(&device))) {
        current_device(Layer::Cuda) = device;
    }
}

// Records a wait for another device than the current one.
inline void wait_on_device(RuntimeCall& call, int device, EnterWait enter) {
    const int own = std::exchange(current_device(Layer::Cuda), device);
    record_wait(call, enter);
    current_device(Layer::Cuda) = own;
    follow_current_context();
    forget_handles();
}

inline void synchronize_context(RuntimeCall& call) {
    static DriverFunction get_device("cuCtxGetDevice_v2");
    int device = current_device(Layer::Cuda);
    if (call.words[0] != 0) {
        get_device(to_word(&device), call.words[0]);
    }
    wait_on_device(call, device, enter_device_wait);
}

inline bool switch_context(RuntimeCall& call) {
    if (call.forward()) {
        follow_current_context();
        forget_handles();
    }
    return call.has_succeeded();
}

inline bool has_context(const Recorder& recorder, int device) {
    const auto& contexts = recorder.streams.contexts;
    return std::any_of(contexts.begin(), contexts.end(),
                       [&](const auto& context) { return context.second == device; });
}

inline void create_context(RuntimeCall& call) {
    if (!switch_context(call)) {
        return;
    }
    with_recorder([&](Recorder& recorder) {
        if (has_context(recorder, current_device(Layer::Cuda))) {
            recorder.spool.gap(gaps::kContexts, "several contexts on one device are taken for one, "
                                                "so a wait in one can hide a finding in another");
        }
        recorder.streams.contexts[call.result(0)] = current_device(Layer::Cuda);
    });
}

// While another context lives on its device, the device's memory cannot be written off.
inline void destroy_context(RuntimeCall& call) {
    std::optional<int> emptied_device;
    with_recorder([&](Recorder& recorder) {
        const auto removed = recorder.streams.contexts.extract(call.words[0]);
        if (removed && !has_context(recorder, removed.mapped())) {
            emptied_device = removed.mapped();
        }
    });
    if (emptied_device) {
        wait_on_device(call, *emptied_device, enter_reset);
    } else {
        switch_context(call);
    }
}

} // namespace hazard::runtime
