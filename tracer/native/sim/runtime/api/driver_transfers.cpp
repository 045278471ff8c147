// The driver's copies and memsets. HIP has most of them too.
#include "sim/runtime/api/api.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

using std::size_t;

enum class Place : int { Host = 1, Device = 2, Unified = kIsHip ? 11 : 4 };

struct Address {
    Place place;
    const void* host;
    const void* device;
    Handle array;
};

// One side of CUDA_MEMCPY2D, and of CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER.
struct Plane {
    size_t x, y;
    Address address;
    size_t pitch;
};

struct Block {
    size_t x, y, z, level;
    Address address;
#ifndef HAZARD_HIP
    Handle context;
#endif
    size_t pitch, height;
};

struct PlaneCopy {
    Plane from, to;
    size_t width, height;
};

struct BlockCopy {
    Block from, to;
    Extent extent;
};

// HIP 5 numbers the places differently.
const std::byte* start_of(const Address& address) {
    require(!kIsHip || linked_version() > 5, Status::NotSupported);
    const Place place = address.place;
    require(place == Place::Host || place == Place::Device || place == Place::Unified);
    return &at(static_cast<const std::byte*>(place == Place::Host ? address.host : address.device));
}

Rows rows_in(const Plane& side) {
    return {start_of(side.address) + side.x + side.y * side.pitch, side.pitch};
}

Rows rows_in(const Block& side) {
    const size_t slice = side.pitch * side.height;
    const size_t offset = side.x + side.y * side.pitch + side.z * slice;
    return {start_of(side.address) + offset, side.pitch, slice};
}

Direction direction_of(const Address& to, const Address& from) {
    if (to.place == Place::Device) {
        return from.place == Place::Device ? Direction::DeviceToDevice : Direction::HostToDevice;
    }
    return from.place == Place::Device ? Direction::DeviceToHost : Direction::Inferred;
}

template <class Side> Copy shaped(const Side& to, const Side& from, Extent extent) {
    return {rows_in(to), rows_in(from), extent, direction_of(to.address, from.address)};
}

Copy shaped(const PlaneCopy* what) {
    return shaped(at(what).to, at(what).from, {at(what).width, at(what).height});
}

Copy shaped(const BlockCopy* what) {
    return shaped(at(what).to, at(what).from, at(what).extent);
}

template <class Unit> Fill units(void* to, size_t pitch, Unit value, size_t width, size_t height) {
    require(to_word(to) % sizeof(Unit) == 0 && (height == 1 || pitch % sizeof(Unit) == 0));
    return {{to, pitch}, static_cast<int>(value), {width * sizeof(Unit), height}, sizeof(Unit)};
}

} // namespace

#define DIRECTED_COPY(name, revision, direction)                                                   \
    DRIVER_DEFAULT_STREAM_CALL(name, revision, (void* to, const void* from, size_t size),          \
                               { copy(runtime, {to, from, {size}, Direction::direction}); })       \
    DRIVER_STREAM_CALL(name##Async, revision,                                                      \
                       (void* to, const void* from, size_t size, Handle stream),                   \
                       { copy_async(runtime, {to, from, {size}, Direction::direction}, stream); })

DIRECTED_COPY(MemcpyHtoD, _v2, HostToDevice)
DIRECTED_COPY(MemcpyDtoH, _v2, DeviceToHost)
DIRECTED_COPY(MemcpyDtoD, _v2, DeviceToDevice)

#define SHAPED_COPY(name, revision, Shape)                                                         \
    DRIVER_DEFAULT_STREAM_CALL(name, revision, (const Shape* what),                                \
                               { copy(runtime, shaped(what)); })
#define SHAPED_ASYNC_COPY(name, revision, Shape)                                                   \
    DRIVER_STREAM_CALL(name, revision, (const Shape* what, Handle stream),                         \
                       { copy_async(runtime, shaped(what), stream); })

#ifdef HAZARD_HIP
SHAPED_COPY(MemcpyParam2D, , PlaneCopy)
SHAPED_COPY(DrvMemcpy2DUnaligned, , PlaneCopy)
SHAPED_COPY(DrvMemcpy3D, , BlockCopy)
SHAPED_ASYNC_COPY(MemcpyParam2DAsync, , PlaneCopy)
SHAPED_ASYNC_COPY(DrvMemcpy3DAsync, , BlockCopy)
#else
DIRECTED_COPY(Memcpy, , Inferred)
SHAPED_COPY(Memcpy2D, _v2, PlaneCopy)
SHAPED_COPY(Memcpy2DUnaligned, _v2, PlaneCopy)
SHAPED_COPY(Memcpy3D, _v2, BlockCopy)
SHAPED_ASYNC_COPY(Memcpy2DAsync, _v2, PlaneCopy)
SHAPED_ASYNC_COPY(Memcpy3DAsync, _v2, BlockCopy)
SHAPED_ASYNC_COPY(Memcpy3DPeerAsync, , BlockCopy)

DRIVER_DEFAULT_STREAM_CALL(Memcpy3DPeer, , (const BlockCopy* what),
                           { copy_in_isolation(runtime, shaped(what)); })

namespace {

Copy between_contexts(Runtime& runtime, void* to, Handle to_context, const void* from,
                      Handle from_context, size_t size) {
    runtime.contexts.named(to_context);
    runtime.contexts.named(from_context);
    return {to, from, {size}, Direction::DeviceToDevice};
}

} // namespace

DRIVER_DEFAULT_STREAM_CALL(
    MemcpyPeer, , (void* to, Handle target, const void* from, Handle source, size_t size),
    { copy_in_isolation(runtime, between_contexts(runtime, to, target, from, source, size)); })

DRIVER_STREAM_CALL(
    MemcpyPeerAsync, ,
    (void* to, Handle target, const void* from, Handle source, size_t size, Handle stream),
    { copy_async(runtime, between_contexts(runtime, to, target, from, source, size), stream); })
#endif

#define MEMSETS(bits, Unit)                                                                        \
    DRIVER_DEFAULT_STREAM_CALL(MemsetD##bits, _v2, (void* to, Unit value, size_t count),           \
                               { fill(runtime, units(to, 0, value, count, 1)); })                  \
    DRIVER_STREAM_CALL(MemsetD##bits##Async, ,                                                     \
                       (void* to, Unit value, size_t count, Handle stream),                        \
                       { fill_async(runtime, units(to, 0, value, count, 1), stream); })            \
    DRIVER_DEFAULT_STREAM_CALL(MemsetD2D##bits, _v2,                                               \
                               (void* to, size_t pitch, Unit value, size_t width, size_t height),  \
                               { fill(runtime, units(to, pitch, value, width, height)); })         \
    DRIVER_STREAM_CALL(                                                                            \
        MemsetD2D##bits##Async, ,                                                                  \
        (void* to, size_t pitch, Unit value, size_t width, size_t height, Handle stream),          \
        { fill_async(runtime, units(to, pitch, value, width, height), stream); })

MEMSETS(8, std::uint8_t)
MEMSETS(16, std::uint16_t)
MEMSETS(32, std::uint32_t)

} // namespace hazard::standin
