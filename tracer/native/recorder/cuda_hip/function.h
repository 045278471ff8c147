// One hooked function of CUDA or HIP, or of a library on top of one.
#pragma once

#include "recorder/spool/records.h"

namespace hazard {

// The vendors' naming conventions decide all but its name.
struct RuntimeFunction {
    constexpr explicit RuntimeFunction(const char* symbol) : name(symbol) {}
    constexpr RuntimeFunction(const char* symbol, Layer its_layer)
        : name(symbol), layer(its_layer) {}

    constexpr std::size_t find(const char* part) const { return std::string_view(name).find(part); }
    constexpr bool has(const char* part) const { return find(part) != std::string_view::npos; }

    const char* name;
    Layer layer = find("hip") == 0 || find("__hip") == 0 ? Layer::Hip : Layer::Cuda;
    bool is_driver = name[0] == 'c' && name[2] >= 'A' && name[2] <= 'Z'; // As in cuMemcpy.
    bool is_lookup = has("GetProcAddress") || has("GetDriverEntryPoint");
    bool defaults_to_per_thread = has("_ptsz") || has("_ptds") || has("_spt"); // For stream 0.
    // Whether what a stream has been given so far must be on record ahead of this call.
    bool may_order = has("Synchronize") || has("EventRecord") || has("StreamWait") ||
                     has("StreamQuery") || has("StreamDestroy") || has("Memcpy") || has("Free") ||
                     has("Unregister") || has("Unmap") || has("Reset") || has("BeginCapture") ||
                     has("EndCapture") || has("GraphLaunch") || has("HostFunc") ||
                     has("Callback") || has("blasDestroy") || has("blasGet") || has("nccl");
};

} // namespace hazard
