// Which bytes a view with gaps touches.
#pragma once

#include <algorithm>
#include <optional>

#include "common/ggml_api.h"

namespace hazard {

// Evenly spaced rows, repeated at each of some offsets from the tensor's data.
struct ViewShape {
    std::uint64_t width = 0;
    std::uint64_t stride = 0; // 0 for a single row.
    std::uint64_t length = 0; // From the start of the first row to the end of the last.
    std::vector<std::uint64_t> offsets;
};

struct ViewAxis {
    std::uint64_t stride;
    std::uint64_t count;

    std::uint64_t reach() const { return (count - 1) * stride; }
};

// The axes that move through memory, in the order of their strides.
inline std::vector<ViewAxis> moving_axes(const ggml::Api& api, const ggml::Tensor& view) {
    std::vector<ViewAxis> axes;
    for (int axis = 0; axis < ggml::kMaxDimensions; ++axis) {
        const std::int64_t count = view.extent[axis] / (axis == 0 ? api.block_size(view.type) : 1);
        if (count > 1 && view.stride[axis] > 0) {
            axes.push_back({view.stride[axis], static_cast<std::uint64_t>(count)});
        }
    }
    std::sort(axes.begin(), axes.end(),
              [](ViewAxis one, ViewAxis other) { return one.stride < other.stride; });
    return axes;
}

// The shape of a view that is not empty. Nothing if it takes too many offsets to say.
inline std::optional<ViewShape> shape_of(const ggml::Api& api, const ggml::Tensor& view) {
    constexpr std::size_t kMaxOffsets = 256;
    const std::vector<ViewAxis> axes = moving_axes(api, view);
    std::uint64_t width = api.type_size(view.type);
    auto next = axes.begin();
    for (; next != axes.end() && next->stride <= width; ++next) {
        width += next->reach();
    }
    ViewAxis rows = next != axes.end() ? *next++ : ViewAxis{0, 1};
    for (; next != axes.end() && next->stride == rows.stride * rows.count; ++next) {
        rows.count *= next->count;
    }
    std::vector<std::uint64_t> offsets{0};
    for (; next != axes.end(); ++next) {
        const std::size_t period = offsets.size();
        if (next->count > kMaxOffsets / period) {
            return std::nullopt;
        }
        while (offsets.size() < period * next->count) {
            offsets.push_back(offsets[offsets.size() - period] + next->stride);
        }
    }
    return ViewShape{width, rows.stride, rows.reach() + width, std::move(offsets)};
}

// The bytes in one slice along `axis`. 0 unless the tensor is just a list of such slices, each
// without gaps.
inline std::uint64_t slice_width(const ggml::Api& api, const ggml::Tensor& table, int axis) {
    std::uint64_t width = api.row_size(table.type, table.extent[0]);
    bool is_list = table.stride[0] == api.type_size(table.type);
    for (int other = 1; other < ggml::kMaxDimensions; ++other) {
        if (other != axis && table.extent[other] > 1) {
            is_list = is_list && other < axis && table.stride[other] == width;
            width *= static_cast<std::uint64_t>(table.extent[other]);
        }
    }
    return is_list && width <= table.stride[axis] ? width : 0;
}

} // namespace hazard
