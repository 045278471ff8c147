// The memory and streams that a pair races on.
#pragma once

#include <algorithm>

#include "api.h"

namespace gpu {

struct Rig {
    const bool fixed;
    float* const x = device_memory();
    float* const y = device_memory();
    float* const scratch = device_memory();
    float* const pinned = pinned_memory();
    const Stream one = new_stream();
    const Stream two = new_stream();
    const Event event = new_event();

    // A driver loads a kernel at its first launch, and may wait for the device then. This is the
    // run's first wait for the device, so the work after it is the pair's.
    explicit Rig(bool is_fixed) : fixed(is_fixed) {
        launch_fill(x, 0, one);
        launch_add(x, y, 0, one);
        launch_spin(scratch, 1, one);
        wait_for_device();
        store(1);
    }

    void store(float value) const { std::fill_n(pinned, kCount, value); }

    // Keeps stream `one` busy for some tens of milliseconds, so that a race is lost.
    void hold() const { launch_spin(scratch, 20'000'000, one); }

    void wait_if_fixed() const {
        if (fixed) {
            wait_for(one);
        }
    }

    void order_if_fixed() const {
        if (fixed) {
            record(event, one);
            follow(two, event);
        }
    }
};

} // namespace gpu
