// Copies and memsets of any shape, and whether the host waits for them.
#pragma once

#include "standin/core/runtime.h"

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

struct Copy {
    Rows to;
    Rows from;
    Extent extent;
    Direction direction;
};

struct Fill {
    Rows to;
    int value;
    Extent extent;
};

// The calls without "Async", which use the default stream.
void copy(Runtime& runtime, const Copy& what);
void fill(Runtime& runtime, const Fill& what);

void copy_async(Runtime& runtime, const Copy& what, Handle stream);
void fill_async(Runtime& runtime, const Fill& what, Handle stream);

} // namespace hazard::standin
