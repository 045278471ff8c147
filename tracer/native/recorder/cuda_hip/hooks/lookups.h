// cuGetProcAddress and its kin. They take a function's plain name, and choose among its versions.
#pragma once

#include <dlfcn.h>

#include "recorder/cuda_hip/call.h"
#include "recorder/cuda_hip/lookup/bindings.h"
#include "recorder/cuda_hip/structs.h"

namespace hazard::runtime {

constexpr int kFirstVersionWithLongSizes = 3020;
constexpr int kCuda14 = 14000;

// Empty unless an exported version or variant of that function starts at this address.
inline std::string exported_name(const std::string& plain, Word function) {
    Dl_info place{};
    const bool is_exported = dladdr(reinterpret_cast<void*>(function), &place) != 0 &&
                             place.dli_sname != nullptr && to_word(place.dli_saddr) == function;
    const std::string name = is_exported ? place.dli_sname : "";
    return name.rfind(plain, 0) == 0 ? name : "";
}

// Guesses the exported name, for a driver that hands out other addresses than it exports. Up to
// CUDA 13 a hook reads every version of its function alike, but for three. Later releases get no
// hook.
inline std::string likely_name(const RuntimeCall& call, int version, bool is_per_thread) {
    std::string name = call.pointer(0);
    // cudart and cuda-python ask for each function at the version that brought it, which is 2000
    // for cuStreamSynchronize. Such a one has a hook under its plain name, unless its sizes are
    // short.
    const bool is_known =
        version < kFirstVersionWithLongSizes ? find_hook(name) != nullptr : version < kCuda14;
    if (!call.is_hip() && !is_known) {
        return name + "_v" + std::to_string(version);
    }
    const bool changed_in_cuda_13 = name == "cuCtxSynchronize" || name == "cuMemcpyBatchAsync" ||
                                    name == "cuMemcpy3DBatchAsync";
    if (!(changed_in_cuda_13 && version < kCuda13) && find_hook(name + "_v2") != nullptr) {
        name += "_v2";
    }
    for (const char* variant : {"_ptsz", "_ptds", "_spt"}) {
        if (is_per_thread && find_hook(name + variant) != nullptr) {
            return name + variant;
        }
    }
    return name;
}

inline void look_up(RuntimeCall& call, int version, Word flags) {
    if (!call.forward() || call.words[0] == 0 || call.words[1] == 0) {
        return;
    }
    const bool is_per_thread = flags == kLookUpPerThread ||
                               (flags != kLookUpLegacy && call.function->defaults_to_per_thread);
    Word& function = *call.pointer<Word>(1);
    abandon_if_out_of_memory([&] {
        const std::string name = exported_name(call.pointer(0), function);
        function =
            bind_lookup(name.empty() ? likely_name(call, version, is_per_thread) : name, function);
    });
}

} // namespace hazard::runtime
