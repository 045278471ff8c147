#include "sim/runtime/loader/vendors.h"

#include <algorithm>

#include "sim/runtime/loader/dynamic_section.h"

namespace hazard::standin {
namespace {

// Never freed, because libraries are loaded during exit.
const auto& kVendors = *new std::vector<Vendor>{
    {"libhazard_standin_cuda",
     {"libcuda.so", "libcublas", "libcudnn", "libcufft", "libcufile", "libcupti", "libcurand",
      "libcusolver", "libcusparse", "libnccl", "libnvidia-ml", "libnvJitLink", "libnvrtc",
      "libnvToolsExt"},
     "libcudart.so",
     {"cu", "cuda", "__cuda", "cublas", "cudnn", "cufft", "cupti", "curand", "cusolver", "cusparse",
      "nccl", "nvml", "nvJitLink", "nvrtc", "nvtx"}},
    {"libhazard_standin_hip",
     {"libamd_comgr", "libamd_smi", "libhipblas", "libhipfft", "libhiprand", "libhiprtc",
      "libhipsolver", "libhipsparse", "libhsa-runtime64", "libMIOpen", "librccl", "librocblas",
      "librocfft", "librocm_smi64", "librocrand", "librocsolver", "librocsparse", "libroctracer64",
      "libroctx64"},
     "libamdhip64.so",
     {"hip",        "__hip",      "amd_comgr_", "amdsmi_",   "hipblas",   "hipblaslt_",
      "hipfft",     "hiprand",    "hiprtc",     "hipsolver", "hipsparse", "hsa_",
      "miopen",     "nccl",       "rocblas_",   "rocfft_",   "rocrand_",  "rocsolver_",
      "rocsparse_", "roctracer_", "roctx",      "rsmi_"}},
};

// For a C++ symbol, the part that starts with its outermost name.
std::string_view without_mangling(std::string_view symbol) {
    if (starts_with(symbol, "_Z")) {
        symbol.remove_prefix(std::min(symbol.find_first_of("0123456789"), symbol.size()));
        symbol.remove_prefix(std::min(symbol.find_first_not_of("0123456789"), symbol.size()));
    }
    return symbol;
}

} // namespace

bool Vendor::has_library(std::string_view file_name) const {
    return std::any_of(libraries.begin(), libraries.end(),
                       [&](std::string_view start) { return starts_with(file_name, start); });
}

bool Vendor::has_symbol(std::string_view symbol) const {
    const std::string_view name = without_mangling(symbol);
    return std::any_of(symbol_prefixes.begin(), symbol_prefixes.end(),
                       [&](std::string_view prefix) { return is_named_with(name, prefix); });
}

const Vendor* vendor_of_standin(std::string_view file_name) {
    const auto found = std::find_if(kVendors.begin(), kVendors.end(), [&](const Vendor& vendor) {
        return starts_with(file_name, vendor.standin) &&
               file_name.substr(vendor.standin.size()) == ".so";
    });
    return found != kVendors.end() ? &*found : nullptr;
}

} // namespace hazard::standin
