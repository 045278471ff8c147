// Tells the functions and the libraries of CUDA and ROCm from a program's own.
// tracer/coverage/vendors.py lists them.
#pragma once

#include <algorithm>

#include "common/modules.h"
#include "generated/vendors.h"

// A sanitizer's runtime calls dlsym before it can check anything.
#define HAZARD_UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace hazard::runtime {

// What follows the prefix; null if the name has another.
HAZARD_UNCHECKED inline const char* after_prefix(const char* name, const char* prefix) {
    while (*prefix != '\0' && *name == *prefix) {
        ++name;
        ++prefix;
    }
    return *prefix == '\0' ? name : nullptr;
}

HAZARD_UNCHECKED inline bool is_gpu_name(const char* name) {
    for (const char* prefix : kCamelCasePrefixes) {
        const char* rest = after_prefix(name, prefix);
        if (rest != nullptr && *rest >= 'A' && *rest <= 'Z') {
            return true;
        }
    }
    for (const char* prefix : kOtherPrefixes) {
        if (after_prefix(name, prefix) != nullptr) {
            return true;
        }
    }
    return false;
}

// Whether the file belongs to CUDA, to ROCm or to hazard-trace.
inline bool is_vendor_library(std::string_view path) {
    const std::string_view file = file_name(path);
    const std::string_view stem = file.substr(0, file.find_first_of(".-"));
    return std::count(std::begin(kVendorLibraries), std::end(kVendorLibraries), stem) != 0 ||
           std::any_of(std::begin(kVendorFamilies), std::end(kVendorFamilies),
                       [&](std::string_view family) { return starts_with(stem, family); });
}

} // namespace hazard::runtime
