// Which libraries, and which symbols, are CUDA's or ROCm's.
#pragma once

#include <algorithm>

#include "sim/runtime/loader/stubs.h"

namespace hazard::standin {

struct Vendor {
    std::string_view standin_file;
    // How the file names of its libraries start. The runtime is not among them: a release that the
    // stand-in does not know has other structs.
    std::vector<std::string_view> libraries;
    std::string_view runtime;
    std::vector<std::string_view> symbol_prefixes;

    bool has_library(std::string_view file_name) const {
        return std::any_of(libraries.begin(), libraries.end(),
                           [&](std::string_view start) { return starts_with(file_name, start); });
    }

    // A C++ symbol goes by its outermost name.
    bool has_symbol(std::string_view symbol) const {
        if (starts_with(symbol, "_Z")) {
            symbol.remove_prefix(std::min(symbol.find_first_of("0123456789"), symbol.size()));
            symbol.remove_prefix(std::min(symbol.find_first_not_of("0123456789"), symbol.size()));
        }
        return std::any_of(symbol_prefixes.begin(), symbol_prefixes.end(),
                           [&](std::string_view prefix) { return is_named_with(symbol, prefix); });
    }
};

// Never freed, because libraries are loaded during exit.
inline const auto& kVendors = *new std::vector<Vendor>{
    {"libhazard_standin_cuda.so",
     {"libcuda.so", "libcublas", "libcudnn", "libcufft", "libcufile", "libcupti", "libcurand",
      "libcusolver", "libcusparse", "libnccl", "libnvidia-ml", "libnvJitLink", "libnvrtc",
      "libnvshmem", "libnvToolsExt"},
     "libcudart.so",
     {"cu", "cuda", "__cuda", "cublas", "cudnn", "cufft", "cupti", "curand", "cusolver", "cusparse",
      "nccl", "nvml", "nvJitLink", "nvrtc", "nvshmem", "nvtx"}},
    {"libhazard_standin_hip.so",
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

} // namespace hazard::standin
