// rocBLAS's version, which ggml-hip asks for as it starts.
#include <cstring>
#include <string>

#include "sim/runtime/api/api.h"

#ifdef HAZARD_HIP
namespace hazard::standin {
namespace {

enum class RocblasStatus : int { Success = 0, InvalidPointer = 3, InvalidSize = 4 };

// ROCm 6 came with rocBLAS 4, and ROCm 7 with rocBLAS 5.
std::string rocblas_version() {
    return std::to_string(linked_version() - 2) + ".0.0";
}

} // namespace

HAZARD_EXPORT RocblasStatus rocblas_get_version_string_size(std::size_t* size) {
    if (size == nullptr) {
        return RocblasStatus::InvalidPointer;
    }
    *size = rocblas_version().size() + 1;
    return RocblasStatus::Success;
}

HAZARD_EXPORT RocblasStatus rocblas_get_version_string(char* text, std::size_t size) {
    const std::string version = rocblas_version();
    if (text == nullptr) {
        return RocblasStatus::InvalidPointer;
    }
    if (size <= version.size()) {
        return RocblasStatus::InvalidSize;
    }
    std::strcpy(text, version.c_str());
    return RocblasStatus::Success;
}

} // namespace hazard::standin
#endif
