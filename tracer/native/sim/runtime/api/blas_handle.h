// A handle of BLAS or of cuSOLVER.
#pragma once

#include "sim/runtime/core/streams.h"

namespace hazard::standin {

constexpr int kHostPointerMode = 0;

struct Blas {
    static constexpr Status kWhenUnknown = Status::InvalidResourceHandle;
    Stream* stream = nullptr;
    int pointer_mode = kHostPointerMode;
    int math_mode = 0;
    int atomics_mode = 0;
    int sm_count_target = 0;
};

} // namespace hazard::standin
