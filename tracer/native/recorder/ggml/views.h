// Which bytes a view with gaps touches.
#pragma once

#include <optional>
#include <vector>

#include "common/ggml_api.h"

namespace hazard {

// Evenly spaced rows, repeated at each of some offsets from the tensor's data.
struct ViewShape {
    std::uint64_t width = 0;
    std::uint64_t stride = 0; // 0 for a single row.
    std::uint64_t length = 0; // From the start of the first row to the end of the last.
    std::vector<std::uint64_t> offsets;
};

// Nothing if it takes too many offsets to say.
std::optional<ViewShape> shape_of(const ggml::Api& api, const ggml::Tensor& view);

// The bytes in one slice along `axis`. 0 unless the tensor is just a list of such slices, each
// without gaps.
std::uint64_t slice_width(const ggml::Api& api, const ggml::Tensor& table, int axis);

} // namespace hazard
