// Copies and memsets of every shape: where each call has its arguments, and the bytes it touches.
#pragma once

#include "recorder/cuda_hip/queries.h"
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
    Block destination = {};
    Block source = {};
    Extent extent = {};
    CopyKind kind = CopyKind::Inferred;
    std::size_t stream_argument = 1;         // For the forms that have one.
    Operation operation = Operation::Memcpy; // That of its blocking form.
};

enum class Timing { Blocking, BlockingOnStream, Async };

// Up to so many rows get a span each, so that only their bytes are watched. Beyond that each slice
// gets one with a stride, and beyond so many slices one span is a bound on them all.
constexpr std::size_t kMaxSpans = 1024;

// Device memory can come without a call: the address of a variable that a kernel hands out, say.
// HIP's form of the question would change the program's last error.
[[gnu::noinline]] inline Side infer_side(const RuntimeCall& call, const char* address) {
    static DriverFunction get_attribute("cuPointerGetAttribute");
    bool is_known = call.is_hip();
    if (!is_known) {
        with_recorder([&](Recorder& recorder) { is_known = recorder.buffers.holder_of(address); });
    }
    DriverMemory type = DriverMemory::Host;
    if (!is_known) {
        get_attribute(to_word(&type), kMemoryTypeAttribute, to_word(address));
    }
    return type == DriverMemory::Device ? Side::Device : Side::Unknown;
}

// Adds the pieces of `whole`, which reaches from the block's first byte to its last.
[[gnu::noinline]] inline void add_rows(Spans& spans, Span whole, const Block& block,
                                       const Extent& extent) {
    const bool is_strided = extent.rows > kMaxSpans / extent.slices;
    whole.length = extent.width + (is_strided ? (extent.rows - 1) * block.row_stride : 0);
    whole.width = is_strided ? extent.width : 0;
    whole.stride = is_strided ? block.row_stride : 0;
    for (std::size_t slice = 0; slice < extent.slices; ++slice) {
        for (std::size_t row = 0; row < (is_strided ? 1 : extent.rows); ++row) {
            spans.push_back(whole).address += slice * block.slice_stride + row * block.row_stride;
        }
    }
}

// Adds those of the source for Mode::Read, and of the destination for Mode::Write. It may ask the
// driver, so never use it under the recorder's lock.
[[gnu::always_inline]] inline void add_spans(Spans& spans, const RuntimeCall& call,
                                             const Transfer& moved, Mode mode) {
    const Block& block = mode == Mode::Read ? moved.source : moved.destination;
    const auto [width, rows, slices] = moved.extent;
    if (block.start == nullptr || width == 0 || rows == 0 || slices == 0) {
        return;
    }
    const CopyKind one_way = mode == Mode::Read ? CopyKind::DeviceToHost : CopyKind::HostToDevice;
    const bool is_on_device = moved.kind == one_way || moved.kind == CopyKind::DeviceToDevice;
    const Side stated = is_on_device ? Side::Device : Side::Host;
    const Side side = moved.kind == CopyKind::Inferred ? infer_side(call, block.start) : stated;
    const std::size_t length =
        (slices - 1) * block.slice_stride + (rows - 1) * block.row_stride + width;
    const bool has_gaps = length > width * rows * slices;
    if (has_gaps && slices <= kMaxSpans) {
        add_rows(spans, {block.start, length, mode, side, true, block.name}, block, moved.extent);
    } else {
        spans.push_back({block.start, length, mode, side, !has_gaps, block.name});
    }
}

inline Operation async_form_of(Operation blocking) {
    if (blocking == Operation::Memset) {
        return Operation::MemsetAsync;
    }
    return blocking == Operation::Memcpy ? Operation::MemcpyAsync : Operation::MemcpyPeerAsync;
}

// Makes the call, and records the transfer if it succeeds.
[[gnu::noinline]] inline void transfer(RuntimeCall& call, Timing timing, const Transfer& moved) {
    const Operation operation =
        timing == Timing::Async ? async_form_of(moved.operation) : moved.operation;
    const Word stream = timing == Timing::Blocking ? 0 : call.words[moved.stream_argument];
    const Form form = moved.extent.rows * moved.extent.slices > 1 ? Form::Strided : Form::Single;
    StreamWork work(call, operation, {stream}, form);
    // HIP takes a 2D or 3D copy's stated direction at its word, whatever the memory is.
    if (call.is_hip() && operation == Operation::Memcpy && moved.kind == CopyKind::DeviceToDevice &&
        moved.source.row_stride != 0) {
        work.behaves_as = Operation::MemcpyAsync;
    }
    abandon_if_out_of_memory([&] {
        add_spans(work.spans, call, moved, Mode::Read);
        add_spans(work.spans, call, moved, Mode::Write);
    });
    work.submit();
}

// The rest are the shapes: each reads the arguments of one family of calls.

inline CopyKind kind_at(const RuntimeCall& call, std::size_t index) {
    return static_cast<CopyKind>(call.integer(index));
}

inline Transfer linear_copy(const RuntimeCall& call, CopyKind kind, std::size_t stream_argument) {
    return {{call.pointer(0)}, {call.pointer(1)}, {call.words[2], 1, 1}, kind, stream_argument};
}

inline Transfer rows_copy(const RuntimeCall& call) {
    const Block destination{call.pointer(0), call.words[1]};
    const Block source{call.pointer(2), call.words[3]};
    return {destination, source, {call.words[4], call.words[5], 1}, kind_at(call, 6), 7};
}

inline Transfer peer_copy(const RuntimeCall& call) {
    const Extent extent{call.words[4], 1, 1};
    return {{call.pointer(0)}, {call.pointer(2)}, extent, CopyKind::DeviceToDevice, 5};
}

inline Transfer between_peers(Transfer copy) {
    copy.operation = Operation::MemcpyPeer;
    return copy;
}

// States the gap, and returns a copy of nothing.
inline Transfer unchecked_array_copy() {
    state_gap(gaps::kUnrecorded, "copies to and from arrays are not checked");
    return {};
}

inline Block block_of(const PitchedPointer& memory, const Extent& position) {
    const std::size_t slice = memory.pitch * memory.rows;
    return {memory.start + position.width + position.rows * memory.pitch + position.slices * slice,
            memory.pitch, slice};
}

template <class Volume> Transfer volume_copy(const Volume* copy) {
    if (copy == nullptr) {
        return {};
    }
    if (copy->source.array != nullptr || copy->destination.array != nullptr) {
        return unchecked_array_copy();
    }
    CopyKind kind = CopyKind::DeviceToDevice;
    if constexpr (std::is_same_v<Volume, VolumeCopy>) {
        kind = copy->kind;
    }
    return {block_of(copy->destination.memory, copy->destination.position),
            block_of(copy->source.memory, copy->source.position), copy->extent, kind};
}

inline CopyKind kind_of(DriverMemory source, DriverMemory destination) {
    if (source == DriverMemory::Unified || destination == DriverMemory::Unified) {
        return CopyKind::Inferred;
    }
    const bool to_host = destination == DriverMemory::Host;
    if (source == DriverMemory::Host) {
        return to_host ? CopyKind::HostToHost : CopyKind::HostToDevice;
    }
    return to_host ? CopyKind::DeviceToHost : CopyKind::DeviceToDevice;
}

inline Block block_of(const DriverVolumeSide& side) {
    const char* start = side.type == DriverMemory::Host ? side.host : side.device;
    return block_of({start, side.pitch, 0, side.rows}, side.position);
}

inline Block block_of(const DriverRowsSide& side) {
    const char* start = side.type == DriverMemory::Host ? side.host : side.device;
    return block_of({start, side.pitch, 0, 0}, {side.byte, side.row, 0});
}

template <class Copy> Transfer driver_copy(const Copy* copy) {
    if (copy == nullptr) {
        return {};
    }
    if (copy->source.type == DriverMemory::Array || copy->destination.type == DriverMemory::Array) {
        return unchecked_array_copy();
    }
    Transfer moved{block_of(copy->destination), block_of(copy->source)};
    moved.kind = kind_of(copy->source.type, copy->destination.type);
    if constexpr (std::is_same_v<Copy, DriverRowsCopy>) {
        moved.extent = {copy->width, copy->rows, 1};
    } else {
        moved.extent = copy->extent;
    }
    return moved;
}

inline Transfer fill_of(const Block& target, const Extent& extent, std::size_t stream_argument) {
    return {target, {}, extent, CopyKind::DeviceToDevice, stream_argument, Operation::Memset};
}

inline Transfer linear_fill(const RuntimeCall& call, std::size_t element_size) {
    return fill_of({call.pointer(0)}, {call.words[2] * element_size, 1, 1}, 3);
}

inline Transfer rows_fill(const RuntimeCall& call, std::size_t element_size) {
    const Extent extent{call.words[3] * element_size, call.words[4], 1};
    return fill_of({call.pointer(0), call.words[1]}, extent, 5);
}

// The pointer and the extent are large structs passed by value.
inline Transfer volume_fill(const RuntimeCall& call) {
#if defined(__x86_64__)
    // They go on the stack, after the six words of registers.
    const PitchedPointer target{call.pointer(6), call.words[7], call.words[8], call.words[9]};
    return fill_of(block_of(target, {}), {call.words[10], call.words[11], call.words[12]}, 1);
#else
    // Each is replaced by the address of a copy.
    return fill_of(block_of(call.result<PitchedPointer>(0), {}), call.result<Extent>(2), 3);
#endif
}

} // namespace hazard::runtime
