// A copy or a memset of any shape, and the spans of bytes that it touches.
#pragma once

#include "recorder/cuda_hip/structs.h"
#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {

// One side of a transfer. A memset has no source, and an opaque array no address.
struct Block {
    const char* start = nullptr;
    std::size_t row_stride = 0;
    std::size_t slice_stride = 0;
    std::string_view name = "";
};

struct Transfer {
    Block destination;
    Block source;
    Extent extent;
    CopyKind kind;
    std::size_t stream_argument;
};

// States the gap, and returns a copy of nothing.
Transfer unchecked_array_copy();

// Adds those of the source for Mode::Read, and of the destination for Mode::Write. It may ask the
// driver, so never use it under the recorder's lock.
void add_spans(Spans& spans, const Transfer& transfer, Mode mode, Layer layer);

// Makes the call, and records the transfer if it succeeds.
void submit_transfer(RuntimeCall& call, const Transfer& transfer, Operation operation, Word stream);

} // namespace hazard::runtime
