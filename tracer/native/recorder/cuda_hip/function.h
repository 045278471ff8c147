// One hooked function of the CUDA or HIP runtime, or of a library on top of one.
#pragma once

#include "recorder/spool/records.h"

namespace hazard {

enum class Api : std::uint8_t { Runtime, Driver, Lookup };

struct RuntimeFunction {
    const char* name;
    Layer layer;
    bool defaults_to_per_thread; // It is a _ptsz, _ptds or _spt variant.
    Api api = Api::Runtime;
};

} // namespace hazard
