// Copies and memsets of any shape, and whether the host waits for them.
#pragma once

#include <optional>

#include "recorder/cuda_hip/structs.h"
#include "sim/runtime/core/runtime.h"

namespace hazard::standin {

using runtime::CopyKind;
using runtime::Extent;
using runtime::SourceOrder;

// Where rows lie in memory.
struct Rows {
    Rows(const void* first, std::size_t row_pitch = 0, std::size_t slice_pitch = 0)
        : base(static_cast<std::byte*>(const_cast<void*>(first))), pitch(row_pitch),
          slice(slice_pitch) {}

    std::byte* row(std::size_t y, std::size_t z) const { return base + y * pitch + z * slice; }
    Rows from(const Extent& corner) const {
        return {row(corner.rows, corner.slices) + corner.width, pitch, slice};
    }

    std::byte* base;
    std::size_t pitch;
    std::size_t slice;
};

struct Copy {
    Rows to;
    Rows from;
    Extent extent;
    CopyKind kind;
    // Without one, pageable memory is read during the call, and any other in stream order.
    std::optional<SourceOrder> source_order = {};
};

struct Fill {
    Rows to;
    int value;
    Extent extent;
    std::size_t unit = 1; // How many of the value's bytes are repeated.
};

inline Copy linear_copy(const void* to, const void* from, std::size_t size, CopyKind kind) {
    return {to, from, {size, 1, 1}, kind};
}

// The calls without "Async", which use the default stream.
void transfer(const Copy& copy);
void transfer(const Fill& fill);

void transfer_async(const Copy& copy, Stream& stream);
void transfer_async(const Fill& fill, Stream& stream);

// Fails if submitting the copy would.
void check_copy(const Copy& copy);

// The functions to export for a transfer, given one that describes it.
template <auto describe> struct Forms;
template <class Transfer, class... Parameters, Transfer (*describe)(Parameters...)>
struct Forms<describe> {
    static void blocking(Parameters... arguments) { transfer(describe(arguments...)); }

    static void async(Parameters... arguments, Stream& stream) {
        transfer_async(describe(arguments...), stream);
    }

    // A peer copy without a stream is ordered against all work on the devices that it involves.
    static void isolated(Parameters... arguments) {
        const Transfer described = describe(arguments...);
        finish_everything();
        transfer(described);
        finish_everything();
    }
};

} // namespace hazard::standin
