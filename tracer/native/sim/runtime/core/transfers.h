// Copies and memsets of any shape, and whether the host waits for them.
#pragma once

#include "sim/runtime/core/runtime.h"

namespace hazard::standin {

struct Extent {
    std::size_t width; // In bytes.
    std::size_t height = 1;
    std::size_t depth = 1;
};

struct PitchedPointer {
    void* base;
    std::size_t pitch, width, height;
};

// Where rows lie in memory.
struct Rows {
    Rows(const void* first, std::size_t row_pitch = 0, std::size_t slice_pitch = 0)
        : base(static_cast<std::byte*>(const_cast<void*>(first))), pitch(row_pitch),
          slice(slice_pitch) {}

    std::byte* base;
    std::size_t pitch;
    std::size_t slice;
};

enum class Direction : int {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Inferred,
    DeviceToDeviceWithoutKernel = 1024, // HIP only.
};

// When an asynchronous copy reads its source. The numbers are those of cudaMemcpySrcAccessOrder.
enum class SourceAccess : int {
    ByMemoryKind, // Pageable memory during the call, and any other in stream order.
    InStreamOrder,
    DuringCall,
    AnyTime,
};

struct Copy {
    Rows to;
    Rows from;
    Extent extent;
    Direction direction;
    SourceAccess source_access = SourceAccess::ByMemoryKind;
};

struct Fill {
    Rows to;
    int value;
    Extent extent;
    // How many of the value's bytes are repeated.
    std::size_t unit = 1;
};

// The calls without "Async", which use the default stream.
void copy(Runtime& runtime, const Copy& what);
void fill(Runtime& runtime, const Fill& what);

// A peer copy without a stream is ordered against all work on the devices that it involves.
void copy_in_isolation(Runtime& runtime, const Copy& what);

// Fails if submitting the copy would.
void check_copy(const Runtime& runtime, const Copy& what);

void copy_async(Runtime& runtime, const Copy& what, Handle stream);
void fill_async(Runtime& runtime, const Fill& what, Handle stream);

} // namespace hazard::standin
