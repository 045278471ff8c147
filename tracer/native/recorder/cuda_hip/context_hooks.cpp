// The driver's contexts. Each is taken for its device.
#include "recorder/cuda_hip/driver.h"
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {
namespace {

// Records the call as one about another device than the current one.
void on_device(int device, RuntimeCall& call, void (*hook)(RuntimeCall&)) {
    const int own = std::exchange(current_device(Layer::Cuda), device);
    hook(call);
    current_device(Layer::Cuda) = own;
    follow_current_context();
    forget_handles();
}

} // namespace

void switch_context(RuntimeCall& call) {
    if (call.forward()) {
        follow_current_context();
        forget_handles();
    }
}

void create_context(RuntimeCall& call) {
    switch_context(call);
    if (!call.has_succeeded()) {
        return;
    }
    with_recorder([&](Recorder& recorder) {
        if (!recorder.streams.add_context(call.result(0), current_device(Layer::Cuda))) {
            recorder.spool.gap(gaps::kContexts, "several contexts on one device are taken for one, "
                                                "so a wait in one can hide a finding in another");
        }
    });
}

// While another context lives on its device, the device's memory cannot be written off.
void destroy_context(RuntimeCall& call) {
    std::optional<int> device;
    with_recorder(
        [&](Recorder& recorder) { device = recorder.streams.remove_context(call.words[0]); });
    if (device) {
        on_device(*device, call, reset_device);
    } else {
        switch_context(call);
    }
}

void reset_primary_context(RuntimeCall& call) {
    on_device(call.integer(0), call, reset_device);
}

void synchronize_context(RuntimeCall& call) {
    static DriverFunction get_device("cuCtxGetDevice_v2");
    int device = current_device(Layer::Cuda);
    if (call.words[0] != 0) {
        get_device(to_word(&device), call.words[0]);
    }
    on_device(device, call, synchronize_device);
}

} // namespace hazard::runtime
