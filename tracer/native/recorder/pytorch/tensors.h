// A tensor's place in memory: read from PyTorch's object, and turned into spans and a name.
#pragma once

#include "recorder/cuda_hip/graphs.h"
#include "recorder/pytorch/abi.h"

namespace hazard::pytorch {

struct ElementType {
    const char* name;
    std::uint8_t size;
};

// In the order of c10::ScalarType, which is part of the format of saved models.
// clang-format off
constexpr ElementType kElementTypes[] = {
    {"uint8", 1}, {"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8}, {"float16", 2},
    {"float32", 4}, {"float64", 8}, {"complex32", 4}, {"complex64", 8}, {"complex128", 16},
    {"bool", 1}, {"qint8", 1}, {"quint8", 1}, {"qint32", 4}, {"bfloat16", 2}, {"quint4x2", 0},
    {"quint2x4", 0}, {"bits1x8", 1}, {"bits2x4", 1}, {"bits4x2", 1}, {"bits8", 1}, {"bits16", 2},
    {"float8_e5m2", 1}, {"float8_e4m3fn", 1}, {"float8_e5m2fnuz", 1}, {"float8_e4m3fnuz", 1},
    {"uint16", 2}, {"uint32", 4}, {"uint64", 8}, {"uint1", 1}, {"uint2", 1}, {"uint3", 1},
    {"uint4", 1}, {"uint5", 1}, {"uint6", 1}, {"uint7", 1}, {"int1", 1}, {"int2", 1}, {"int3", 1},
    {"int4", 1}, {"int5", 1}, {"int6", 1}, {"int7", 1}, {"float8_e8m0fnu", 1},
    {"float4_e2m1fn_x2", 1},
};
// clang-format on

enum class Residence {
    Nowhere, // It has no elements.
    Host,
    Device,
    Opaque, // Sparse, nested, fake, a wrapper of others, or of a type that is not known here.
};

class TensorView {
  public:
    // It reads the object directly: asking for the data would copy a copy-on-write tensor.
    explicit TensorView(const TensorImpl* tensor) {
        const auto& fields = field_at<TensorFields>(tensor, torch_abi.tensor_fields_offset);
        const auto* storage = field_at<const void*>(tensor, kStorageOfTensor);
        const char* data = storage != nullptr ? field_at<char*>(storage, kDataOfStorage) : nullptr;
        if (fields.elements == 0) {
            residence = Residence::Nowhere;
        } else if (data != nullptr && read_shape(fields)) {
            address = data + fields.storage_offset * type_->size;
            residence = fields.device_type == kCpuDevice    ? Residence::Host
                        : fields.device_type == kCudaDevice ? Residence::Device
                                                            : Residence::Opaque;
        }
    }

    bool is_scalar() const { return rank_ == 0; }
    bool overlaps(const char* start, std::uint64_t size) const {
        return start < address + length && address < start + size;
    }
    bool overlaps(const TensorView& other) const { return overlaps(other.address, other.length); }

    // As in "float32[2, 512]".
    void describe(std::string& text) const {
        text.append(type_->name).append("[");
        for (std::size_t index = 0; index < rank_; ++index) {
            text.append(index > 0 ? ", " : "").append(std::to_string(axes_[index].size));
        }
        text.append("]");
    }

    // Adds its bytes. The mode, the name and whether they are exact are those of `manner`.
    void add_spans(Spans& spans, Span manner) const {
        Axes axes = merged_axes();
        std::uint64_t pieces = 1;
        for (std::size_t index = 2; index < axes.size(); ++index) {
            pieces *= axes[index].size;
        }
        const bool is_whole = axes.size() == 1 || pieces > kMaxPieces;
        manner.exact = manner.exact && pieces <= kMaxPieces;
        manner.length = is_whole ? length : (axes[1].size - 1) * axes[1].stride + axes[0].size;
        manner.width = axes.size() > 1 && !is_whole ? axes[0].size : 0;
        manner.stride = manner.width != 0 ? axes[1].stride : 0;
        for (std::uint64_t piece = 0; piece < (is_whole ? 1 : pieces); ++piece) {
            manner.address = address;
            for (std::uint64_t index = 2, rest = piece; rest > 0; rest /= axes[index++].size) {
                manner.address += rest % axes[index].size * axes[index].stride;
            }
            spans.push_back(manner);
        }
    }

    Residence residence = Residence::Opaque;
    const char* address = nullptr;
    std::uint64_t length = 0; // From its first byte to its last.

  private:
    static constexpr std::size_t kMaxRank = 10;
    static constexpr std::uint64_t kMaxPieces = 1024;

    struct Axis {
        std::uint64_t size;
        std::uint64_t stride; // In bytes.
    };
    using Axes = SmallVector<Axis, kMaxRank + 1>;

    bool read_shape(const TensorFields& fields) {
        if (fields.shape.rank > kMaxRank || fields.type >= std::size(kElementTypes)) {
            return false;
        }
        type_ = &kElementTypes[fields.type];
        rank_ = fields.shape.rank;
        std::uint64_t elements = 1;
        std::uint64_t reach = type_->size;
        for (std::size_t index = 0; index < rank_; ++index) {
            const Axis axis{static_cast<std::uint64_t>(fields.shape.sizes()[index]),
                            static_cast<std::uint64_t>(fields.shape.strides()[index]) *
                                type_->size};
            axes_[index] = axis;
            elements *= axis.size;
            reach += (axis.size - 1) * axis.stride;
        }
        const bool is_dense = elements == static_cast<std::uint64_t>(fields.elements);
        length = is_dense ? reach : 0;
        return length > 0;
    }

    // The fewest axes with the same bytes, finest first. The first is a run of adjacent bytes.
    Axes merged_axes() const {
        Axes sorted;
        std::for_each_n(axes_, rank_, [&](const Axis& axis) { sorted.push_back(axis); });
        std::sort(sorted.begin(), sorted.end(),
                  [](const Axis& one, const Axis& other) { return one.stride < other.stride; });
        Axes merged{{type_->size, 1}};
        for (const Axis& axis : sorted) {
            Axis& last = merged.back();
            if (axis.stride % last.stride == 0 && axis.stride / last.stride <= last.size) {
                last.size += (axis.size - 1) * (axis.stride / last.stride);
            } else if (axis.size > 1) {
                merged.push_back(axis);
            }
        }
        return merged;
    }

    const ElementType* type_ = nullptr;
    std::size_t rank_ = 0;
    Axis axes_[kMaxRank];
};

// Calls `visit` with each tensor in the value, and its place in the list or else -1.
template <class Visit> void for_each_tensor(const IValue& value, Visit visit) {
    if (value.tensor() != nullptr) {
        visit(TensorView(value.tensor()), -1);
    } else if (torch_abi.holds_tensors(value)) {
        for (const IValue& item : value.list()) {
            if (item.tensor() != nullptr) {
                visit(TensorView(item.tensor()), static_cast<int>(&item - value.list().first));
            }
        }
    }
}

} // namespace hazard::pytorch
