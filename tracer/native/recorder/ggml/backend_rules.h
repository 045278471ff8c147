// What the recorder must know of each ggml backend's rules, to stop watching bytes neither early
// nor late. These are columns of BACKEND_RULES in sanitizer/rules/ggml_table.py, and a test holds
// the two together.
#pragma once

#include <string_view>

namespace hazard {

struct BackendRules {
    std::string_view backend;
    bool stages_pageable_uploads;
    bool finishes_pageable_uploads;
    bool finishes_pageable_downloads;
    bool copies_on_destination;
};

constexpr BackendRules kBackendRules[] = {
    {"CUDA", true, false, true, false},      {"ROCm", true, false, true, false},
    {"SIM-CUDA", true, false, true, false},  {"Vulkan", false, true, true, true},
    {"SIM-Vulkan", false, true, true, true}, {"Metal", true, false, false, false},
    {"MTL", true, false, false, false},      {"SIM-Metal", true, false, false, false},
};

inline BackendRules rules_of(std::string_view backend) {
    for (const BackendRules& rules : kBackendRules) {
        if (rules.backend == backend) {
            return rules;
        }
    }
    return {};
}

} // namespace hazard
