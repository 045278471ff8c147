// The runtime API's copies and memsets.
#include "sim/runtime/core/transfers.h"

#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

Rows rows_of(const runtime::PitchedPointer& memory) {
    return {memory.start, memory.pitch, memory.pitch * memory.rows};
}

Rows rows_of(const runtime::VolumeSide& side) {
    require(side.array == nullptr && side.memory.start != nullptr);
    return rows_of(side.memory).from(side.position);
}

Copy plane_copy(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                size_t rows, CopyKind kind) {
    return {{to, to_pitch}, {from, from_pitch}, {width, rows, 1}, kind};
}

Copy volume_copy(const runtime::VolumeCopy& copy) {
    return {rows_of(copy.destination), rows_of(copy.source), copy.extent, copy.kind};
}

Copy peer_copy(void* to, Device, const void* from, Device, size_t size) {
    return linear_copy(to, from, size, CopyKind::DeviceToDevice);
}

Copy peer_volume_copy(const runtime::PeerVolumeCopy& copy) {
    checked_device(copy.destination_device);
    checked_device(copy.source_device);
    return {rows_of(copy.destination), rows_of(copy.source), copy.extent, CopyKind::DeviceToDevice};
}

Fill linear_fill(void* to, int value, size_t size) {
    return {to, value, {size, 1, 1}};
}

Fill plane_fill(void* to, size_t pitch, int value, size_t width, size_t rows) {
    return {{to, pitch}, value, {width, rows, 1}};
}

Fill volume_fill(runtime::PitchedPointer to, int value, Extent extent) {
    return {rows_of(to), value, extent};
}

} // namespace

#define TRANSFER(name, describe, form_without_stream)                                              \
    DEFAULT_STREAM_CALL(name, Forms<describe>::form_without_stream)                                \
    STREAM_CALL(name##Async, Forms<describe>::async)

TRANSFER(Memcpy, linear_copy, blocking)
TRANSFER(Memcpy2D, plane_copy, blocking)
TRANSFER(Memcpy3D, volume_copy, blocking)
TRANSFER(MemcpyPeer, peer_copy, isolated)
TRANSFER(Memcpy3DPeer, peer_volume_copy, isolated)
TRANSFER(Memset, linear_fill, blocking)
TRANSFER(Memset2D, plane_fill, blocking)
TRANSFER(Memset3D, volume_fill, blocking)

HIP_CALL(MemcpyWithStream, [](void* to, void* from, size_t size, CopyKind kind, Stream& stream) {
    transfer_async(linear_copy(to, from, size, kind), stream);
    synchronize_stream(stream);
})

} // namespace hazard::standin
