// Tells the functions and the libraries of CUDA and ROCm from a program's own.
// tracer/coverage/runtime_imports.py does the same for `doctor`, and a test holds the two together.
#pragma once

#include <string_view>

// A sanitizer's runtime calls dlsym before it can check anything.
#define HAZARD_UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace hazard::runtime {

HAZARD_UNCHECKED bool is_gpu_name(const char* name);

// Whether the file belongs to CUDA, to ROCm or to hazard-trace.
bool is_vendor_library(std::string_view path);

} // namespace hazard::runtime
