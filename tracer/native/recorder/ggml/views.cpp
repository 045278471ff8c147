#include "recorder/ggml/views.h"

#include <algorithm>

namespace hazard {
namespace {

constexpr std::size_t kMaxOffsets = 256;

struct Axis {
    std::uint64_t stride;
    std::uint64_t count;

    std::uint64_t reach() const { return (count - 1) * stride; }
};

// The axes that move through memory, in the order of their strides.
std::vector<Axis> moving_axes(const ggml::Api& api, const ggml::Tensor& view) {
    std::vector<Axis> axes;
    for (int axis = 0; axis < ggml::kMaxDimensions; ++axis) {
        const std::int64_t count = view.extent[axis] / (axis == 0 ? api.block_size(view.type) : 1);
        if (count > 1 && view.stride[axis] > 0) {
            axes.push_back({view.stride[axis], static_cast<std::uint64_t>(count)});
        }
    }
    std::sort(axes.begin(), axes.end(),
              [](const Axis& one, const Axis& other) { return one.stride < other.stride; });
    return axes;
}

std::vector<std::uint64_t> repeated(const std::vector<std::uint64_t>& offsets, const Axis& axis) {
    std::vector<std::uint64_t> all;
    for (std::uint64_t index = 0; index < axis.count; ++index) {
        for (const std::uint64_t offset : offsets) {
            all.push_back(offset + index * axis.stride);
        }
    }
    return all;
}

} // namespace

std::optional<ViewShape> shape_of(const ggml::Api& api, const ggml::Tensor& view) {
    const std::vector<Axis> axes = moving_axes(api, view);
    ViewShape shape{api.type_size(view.type), 0, 0, {0}};
    auto next = axes.begin();
    for (; next != axes.end() && next->stride <= shape.width; ++next) {
        shape.width += next->reach();
    }
    Axis rows = next != axes.end() ? *next++ : Axis{0, 1};
    for (; next != axes.end() && next->stride == rows.stride * rows.count; ++next) {
        rows.count *= next->count;
    }
    for (; next != axes.end(); ++next) {
        if (next->count > kMaxOffsets / shape.offsets.size()) {
            return std::nullopt;
        }
        shape.offsets = repeated(shape.offsets, *next);
    }
    shape.stride = rows.stride;
    shape.length = rows.reach() + shape.width;
    return shape;
}

std::uint64_t slice_width(const ggml::Api& api, const ggml::Tensor& table, int axis) {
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
