// Copies and memsets of every shape: where each call has its arguments.
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/transfers.h"

namespace hazard::runtime {
namespace {

Block block_of(const PitchedPointer& memory, const Extent& position) {
    const std::size_t slice = memory.pitch * memory.rows;
    return {memory.start + position.width + position.rows * memory.pitch + position.slices * slice,
            memory.pitch, slice};
}

template <class Volume> Transfer read_volume(const Volume* volume, CopyKind kind) {
    if (volume == nullptr) {
        return {{}, {}, {}, kind, 1};
    }
    if (volume->source.array != nullptr || volume->destination.array != nullptr) {
        return unchecked_array_copy();
    }
    return {block_of(volume->destination.memory, volume->destination.position),
            block_of(volume->source.memory, volume->source.position), volume->extent, kind, 1};
}

Block block_of(const DriverVolumeSide& side) {
    const char* start = side.type == DriverMemory::Host ? side.host : side.device;
    return block_of({start, side.pitch, 0, side.rows}, side.position);
}

CopyKind kind_of(DriverMemory source, DriverMemory destination) {
    if (source == DriverMemory::Unified || destination == DriverMemory::Unified) {
        return CopyKind::Inferred;
    }
    const bool to_host = destination == DriverMemory::Host;
    if (source == DriverMemory::Host) {
        return to_host ? CopyKind::HostToHost : CopyKind::HostToDevice;
    }
    return to_host ? CopyKind::DeviceToHost : CopyKind::DeviceToDevice;
}

Transfer read_driver_volume(const DriverVolumeCopy* copy) {
    if (copy == nullptr) {
        return {{}, {}, {}, CopyKind::Inferred, 1};
    }
    const auto& [source, destination, extent] = *copy;
    if (source.type == DriverMemory::Array || destination.type == DriverMemory::Array) {
        return unchecked_array_copy();
    }
    const CopyKind kind = kind_of(source.type, destination.type);
    return {block_of(destination), block_of(source), extent, kind, 1};
}

DriverVolumeSide as_volume(const DriverRowsSide& side) {
    const Extent position{side.byte, side.row, 0};
    return {position, 0, side.type, side.host, side.device, side.array, nullptr, side.pitch, 0};
}

Transfer read_driver_rows(const DriverRowsCopy* copy) {
    if (copy == nullptr) {
        return read_driver_volume(nullptr);
    }
    const DriverVolumeCopy volume{
        as_volume(copy->source), as_volume(copy->destination), {copy->width, copy->rows, 1}};
    return read_driver_volume(&volume);
}

// In bytes: these count their length in elements.
std::size_t element_of(Shape shape) {
    if (shape == Shape::Fill32 || shape == Shape::FillRows32) {
        return 4;
    }
    return shape == Shape::Fill16 || shape == Shape::FillRows16 ? 2 : 1;
}

// The pointer and the extent are large structs passed by value.
Transfer read_volume_fill(const RuntimeCall& call) {
#if defined(__x86_64__)
    // They go on the stack, after the six words of registers.
    const void* memory = &call.words[6];
    const void* extent = &call.words[10];
    const std::size_t stream_argument = 1;
#else
    // Each is replaced by the address of a copy.
    const void* memory = call.pointer<void>(0);
    const void* extent = call.pointer<void>(2);
    const std::size_t stream_argument = 3;
#endif
    PitchedPointer target;
    Extent size;
    std::memcpy(&target, memory, sizeof(target));
    std::memcpy(&size, extent, sizeof(size));
    return {block_of(target, {}), {}, size, CopyKind::DeviceToDevice, stream_argument};
}

Transfer read_arguments(const RuntimeCall& call, Shape shape) {
    const auto at = [&](std::size_t index) { return call.pointer<const char>(index); };
    const auto kind_at = [&](std::size_t index) {
        return static_cast<CopyKind>(call.integer(index));
    };
    const auto& words = call.words;
    const auto* volume = call.pointer<const VolumeCopy>(0);
    const std::size_t element = element_of(shape);
    switch (shape) {
    case Shape::Linear:
        return {{at(0)}, {at(1)}, {words[2], 1, 1}, kind_at(3), 4};
    case Shape::Rows:
        return {{at(0), words[1]}, {at(2), words[3]}, {words[4], words[5], 1}, kind_at(6), 7};
    case Shape::Volume:
        return read_volume(volume, volume != nullptr ? volume->kind : CopyKind::Inferred);
    case Shape::Peer:
        return {{at(0)}, {at(2)}, {words[4], 1, 1}, CopyKind::DeviceToDevice, 5};
    case Shape::PeerVolume:
        return read_volume(call.pointer<const PeerVolumeCopy>(0), CopyKind::DeviceToDevice);
    case Shape::HostToDevice:
        return {{at(0)}, {at(1)}, {words[2], 1, 1}, CopyKind::HostToDevice, 3};
    case Shape::DeviceToHost:
        return {{at(0)}, {at(1)}, {words[2], 1, 1}, CopyKind::DeviceToHost, 3};
    case Shape::DeviceToDevice:
        return {{at(0)}, {at(1)}, {words[2], 1, 1}, CopyKind::DeviceToDevice, 3};
    case Shape::Unified:
        return {{at(0)}, {at(1)}, {words[2], 1, 1}, CopyKind::Inferred, 3};
    case Shape::DriverRows:
        return read_driver_rows(call.pointer<const DriverRowsCopy>(0));
    case Shape::DriverVolume:
    case Shape::DriverPeerVolume:
        return read_driver_volume(call.pointer<const DriverVolumeCopy>(0));
    case Shape::Fill:
    case Shape::Fill16:
    case Shape::Fill32:
        return {{at(0)}, {}, {words[2] * element, 1, 1}, CopyKind::DeviceToDevice, 3};
    case Shape::FillRows:
    case Shape::FillRows16:
    case Shape::FillRows32:
        return {
            {at(0), words[1]}, {}, {words[3] * element, words[4], 1}, CopyKind::DeviceToDevice, 5};
    case Shape::FillVolume:
        break;
    }
    return read_volume_fill(call);
}

Operation operation_of(Shape shape, bool is_async) {
    if (shape >= Shape::Fill) {
        return is_async ? Operation::MemsetAsync : Operation::Memset;
    }
    if (shape == Shape::Peer || shape == Shape::PeerVolume || shape == Shape::DriverPeerVolume) {
        return is_async ? Operation::MemcpyPeerAsync : Operation::MemcpyPeer;
    }
    return is_async ? Operation::MemcpyAsync : Operation::Memcpy;
}

} // namespace

void transfer(RuntimeCall& call, Shape shape, Timing timing) {
    const Transfer moved = read_arguments(call, shape);
    submit_transfer(call, moved, operation_of(shape, timing == Timing::Async),
                    timing == Timing::Blocking ? 0 : call.words[moved.stream_argument]);
}

} // namespace hazard::runtime
