// cuGetProcAddress and its kin. They take a function's plain name, and choose among its versions.
#include <dlfcn.h>

#include "recorder/cuda_hip/dispatch.h"
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/lookup/bindings.h"
#include "recorder/cuda_hip/structs.h"

namespace hazard::runtime {
namespace {

constexpr int kFirstVersionWithLongSizes = 3020;
constexpr int kCuda14 = 14000;

constexpr std::string_view kChangedInCuda13[] = {"cuCtxSynchronize", "cuMemcpyBatchAsync",
                                                 "cuMemcpy3DBatchAsync"};

struct Request {
    std::string name;
    int version;
    bool is_per_thread;
};

// Empty unless an exported version or variant of that function starts at this address.
std::string exported_name(const std::string& plain, Word function) {
    Dl_info place{};
    if (dladdr(reinterpret_cast<void*>(function), &place) == 0 || place.dli_sname == nullptr ||
        to_word(place.dli_saddr) != function) {
        return "";
    }
    const std::string name = place.dli_sname;
    return name.rfind(plain, 0) == 0 ? name : "";
}

// cudart and cuda-python ask for each function at the version that brought it, which is 2000 for
// cuStreamSynchronize. Such an early one has a hook under its plain name, unless its sizes are
// short.
bool is_known(const Request& request) {
    return request.version < kFirstVersionWithLongSizes ? find_hook(request.name) != nullptr
                                                        : request.version < kCuda14;
}

// For a driver that hands out other addresses than it exports. In the releases that are known, a
// hook reads every version of its function alike, but for kChangedInCuda13. Later ones get none.
std::string likely_name(const Request& request, Layer layer) {
    if (layer == Layer::Cuda && !is_known(request)) {
        return request.name + "_v" + std::to_string(request.version);
    }
    const bool is_before_change =
        request.version < kCuda13 &&
        std::count(std::begin(kChangedInCuda13), std::end(kChangedInCuda13), request.name) != 0;
    const bool has_v2 = !is_before_change && find_hook(request.name + "_v2") != nullptr;
    const std::string name = has_v2 ? request.name + "_v2" : request.name;
    for (const char* variant : {"_ptsz", "_ptds", "_spt"}) {
        if (request.is_per_thread && find_hook(name + variant) != nullptr) {
            return name + variant;
        }
    }
    return name;
}

Request read_request(const RuntimeCall& call, LookupForm form) {
    const bool has_version = form == LookupForm::WithVersion;
    const Word flags = call.words[has_version ? 3 : 2];
    const bool follows_caller = flags != kLookUpLegacy && call.function.defaults_to_per_thread;
    // The call without a version went with CUDA 13.
    return {call.pointer<const char>(0), has_version ? call.integer(2) : kCuda13 - 1,
            flags == kLookUpPerThread || follows_caller};
}

} // namespace

void look_up(RuntimeCall& call, LookupForm form) {
    if (!call.forward() || call.words[0] == 0 || call.words[1] == 0) {
        return;
    }
    Word& function = *call.pointer<Word>(1);
    abandon_if_out_of_memory([&] {
        const Request request = read_request(call, form);
        const std::string name = exported_name(request.name, function);
        function = bind(name.empty() ? likely_name(request, call.function.layer) : name, function);
    });
}

} // namespace hazard::runtime
