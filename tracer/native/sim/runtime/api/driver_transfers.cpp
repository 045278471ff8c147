// The driver's copies and memsets. HIP has most of them too.
#include "sim/runtime/api/exports.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

using runtime::DriverMemory;

// HIP_MEMCPY3D, whose sides lack the context that CUDA's have.
struct HipVolumeCopy {
    struct Side {
        Extent position;
        size_t level;
        DriverMemory type;
        const char *host, *device, *array;
        size_t pitch, rows;
    } source, destination;
    Extent extent;
};

template <class Side> const void* start_of(const Side& side) {
    // HIP 5 numbers the types of memory differently.
    require(!kIsHip || linked_version() > 5, Status::NotSupported);
    constexpr DriverMemory kUnified = kIsHip ? DriverMemory{11} : DriverMemory::Unified;
    const bool on_host = side.type == DriverMemory::Host;
    require(on_host || side.type == DriverMemory::Device || side.type == kUnified);
    return &resolve(on_host ? side.host : side.device);
}

CopyKind kind_of(DriverMemory to, DriverMemory from) {
    if (to == DriverMemory::Device) {
        return from == DriverMemory::Device ? CopyKind::DeviceToDevice : CopyKind::HostToDevice;
    }
    return from == DriverMemory::Device ? CopyKind::DeviceToHost : CopyKind::Inferred;
}

Copy driver_plane_copy(const runtime::DriverRowsCopy& copy) {
    const auto rows_in = [](const auto& side) {
        return Rows(start_of(side), side.pitch).from({side.byte, side.row, 0});
    };
    const CopyKind kind = kind_of(copy.destination.type, copy.source.type);
    return {rows_in(copy.destination), rows_in(copy.source), {copy.width, copy.rows, 1}, kind};
}

Copy driver_volume_copy(
    const std::conditional_t<kIsHip, HipVolumeCopy, runtime::DriverVolumeCopy>& copy) {
    const auto rows_in = [](const auto& side) {
        return Rows(start_of(side), side.pitch, side.pitch * side.rows).from(side.position);
    };
    const CopyKind kind = kind_of(copy.destination.type, copy.source.type);
    return {rows_in(copy.destination), rows_in(copy.source), copy.extent, kind};
}

template <CopyKind kind> Copy directed_copy(void* to, const void* from, size_t size) {
    return linear_copy(to, from, size, kind);
}

Copy copy_between_contexts(void* to, Context&, const void* from, Context&, size_t size) {
    return linear_copy(to, from, size, CopyKind::DeviceToDevice);
}

template <class Unit>
Fill unit_rows(void* to, size_t pitch, Unit value, size_t width, size_t rows) {
    require(to_word(to) % sizeof(Unit) == 0 && (rows == 1 || pitch % sizeof(Unit) == 0));
    return {{to, pitch}, static_cast<int>(value), {width * sizeof(Unit), rows, 1}, sizeof(Unit)};
}

template <class Unit> Fill units(void* to, Unit value, size_t count) {
    return unit_rows(to, 0, value, count, 1);
}

} // namespace

// CUDA's names of the two forms end in these revisions, which may be empty.
#define CU_TRANSFER(name, revision, async_revision, describe)                                      \
    CU_DEFAULT_STREAM_CALL(name##revision, Forms<describe>::blocking)                              \
    CU_STREAM_CALL(name##Async##async_revision, Forms<describe>::async)
#define HIP_TRANSFER(name, describe)                                                               \
    HIP_CALL(name, Forms<describe>::blocking) HIP_CALL(name##Async, Forms<describe>::async)
#define DRIVER_TRANSFER(name, async_revision, describe)                                            \
    CU_TRANSFER(name, _v2, async_revision, describe) HIP_TRANSFER(name, describe)

CU_TRANSFER(Memcpy, , , directed_copy<CopyKind::Inferred>)
DRIVER_TRANSFER(MemcpyHtoD, _v2, directed_copy<CopyKind::HostToDevice>)
DRIVER_TRANSFER(MemcpyDtoH, _v2, directed_copy<CopyKind::DeviceToHost>)
DRIVER_TRANSFER(MemcpyDtoD, _v2, directed_copy<CopyKind::DeviceToDevice>)

CU_TRANSFER(Memcpy2D, _v2, _v2, driver_plane_copy)
CU_TRANSFER(Memcpy3D, _v2, _v2, driver_volume_copy)
CU_DEFAULT_STREAM_CALL(Memcpy2DUnaligned_v2, Forms<driver_plane_copy>::blocking)
HIP_TRANSFER(MemcpyParam2D, driver_plane_copy)
HIP_TRANSFER(DrvMemcpy3D, driver_volume_copy)
HIP_CALL(DrvMemcpy2DUnaligned, Forms<driver_plane_copy>::blocking)

CU_DEFAULT_STREAM_CALL(MemcpyPeer, Forms<copy_between_contexts>::isolated)
CU_DEFAULT_STREAM_CALL(Memcpy3DPeer, Forms<driver_volume_copy>::isolated)
CU_STREAM_CALL(MemcpyPeerAsync, Forms<copy_between_contexts>::async)
CU_STREAM_CALL(Memcpy3DPeerAsync, Forms<driver_volume_copy>::async)

DRIVER_TRANSFER(MemsetD8, , units<std::uint8_t>)
DRIVER_TRANSFER(MemsetD16, , units<std::uint16_t>)
DRIVER_TRANSFER(MemsetD32, , units<std::uint32_t>)
DRIVER_TRANSFER(MemsetD2D8, , unit_rows<std::uint8_t>)
DRIVER_TRANSFER(MemsetD2D16, , unit_rows<std::uint16_t>)
DRIVER_TRANSFER(MemsetD2D32, , unit_rows<std::uint32_t>)

} // namespace hazard::standin
