// Copies and memsets.
#include "sim/runtime/core/transfers.h"

#include "sim/runtime/api/api.h"

namespace hazard::standin {
namespace {

using std::size_t;

// One side of a 3D copy.
struct Volume {
    Handle array;
    size_t x, y, z;
    PitchedPointer memory;
};

struct Copy3D {
    Volume from, to;
    Extent extent;
    Direction direction;
};

struct PeerCopy3D {
    Volume from;
    int from_device;
    Volume to;
    int to_device;
    Extent extent;
};

Rows rows_of(const PitchedPointer& memory) {
    return {memory.base, memory.pitch, memory.pitch * memory.height};
}

Rows rows_of(const Volume& volume) {
    require(volume.array == nullptr && volume.memory.base != nullptr);
    Rows rows = rows_of(volume.memory);
    rows.base += volume.x + volume.y * rows.pitch + volume.z * rows.slice;
    return rows;
}

Copy copy_of(const Copy3D& what) {
    return {rows_of(what.to), rows_of(what.from), what.extent, what.direction};
}

Copy between(const Runtime& runtime, Rows to, int to_device, Rows from, int from_device,
             Extent extent) {
    runtime.check_device(to_device);
    runtime.check_device(from_device);
    return {to, from, extent, Direction::DeviceToDevice};
}

Copy copy_of(const Runtime& runtime, const PeerCopy3D& what) {
    return between(runtime, rows_of(what.to), what.to_device, rows_of(what.from), what.from_device,
                   what.extent);
}

} // namespace

DEFAULT_STREAM_CALL(Memcpy, (void* to, const void* from, size_t size, Direction direction),
                    { copy(runtime, {to, from, {size}, direction}); })

STREAM_CALL(MemcpyAsync,
            (void* to, const void* from, size_t size, Direction direction, Handle stream),
            { copy_async(runtime, {to, from, {size}, direction}, stream); })

DEFAULT_STREAM_CALL(Memcpy2D,
                    (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                     size_t height, Direction direction),
                    {
                        copy(runtime,
                             {{to, to_pitch}, {from, from_pitch}, {width, height}, direction});
                    })

STREAM_CALL(Memcpy2DAsync,
            (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
             size_t height, Direction direction, Handle stream),
            {
                const Copy what{{to, to_pitch}, {from, from_pitch}, {width, height}, direction};
                copy_async(runtime, what, stream);
            })

DEFAULT_STREAM_CALL(Memcpy3D, (const Copy3D* what), { copy(runtime, copy_of(at(what))); })
STREAM_CALL(Memcpy3DAsync, (const Copy3D* what, Handle stream),
            { copy_async(runtime, copy_of(at(what)), stream); })

DEFAULT_STREAM_CALL(MemcpyPeer,
                    (void* to, int to_device, const void* from, int from_device, size_t size), {
                        copy_in_isolation(
                            runtime, between(runtime, to, to_device, from, from_device, {size}));
                    })

STREAM_CALL(
    MemcpyPeerAsync,
    (void* to, int to_device, const void* from, int from_device, size_t size, Handle stream),
    { copy_async(runtime, between(runtime, to, to_device, from, from_device, {size}), stream); })

DEFAULT_STREAM_CALL(Memcpy3DPeer, (const PeerCopy3D* what),
                    { copy_in_isolation(runtime, copy_of(runtime, at(what))); })
STREAM_CALL(Memcpy3DPeerAsync, (const PeerCopy3D* what, Handle stream),
            { copy_async(runtime, copy_of(runtime, at(what)), stream); })

DEFAULT_STREAM_CALL(Memset, (void* to, int value, size_t size),
                    { fill(runtime, {to, value, {size}}); })
STREAM_CALL(MemsetAsync, (void* to, int value, size_t size, Handle stream),
            { fill_async(runtime, {to, value, {size}}, stream); })

DEFAULT_STREAM_CALL(Memset2D, (void* to, size_t pitch, int value, size_t width, size_t height),
                    { fill(runtime, {{to, pitch}, value, {width, height}}); })
STREAM_CALL(Memset2DAsync,
            (void* to, size_t pitch, int value, size_t width, size_t height, Handle stream),
            { fill_async(runtime, {{to, pitch}, value, {width, height}}, stream); })

DEFAULT_STREAM_CALL(Memset3D, (PitchedPointer to, int value, Extent extent),
                    { fill(runtime, {rows_of(to), value, extent}); })
STREAM_CALL(Memset3DAsync, (PitchedPointer to, int value, Extent extent, Handle stream),
            { fill_async(runtime, {rows_of(to), value, extent}, stream); })

#ifdef HAZARD_HIP
CALL(MemcpyWithStream,
     (void* to, const void* from, size_t size, Direction direction, Handle stream), {
         copy_async(runtime, {to, from, {size}, direction}, stream);
         runtime.streams.synchronize(runtime.stream(stream));
     })
#endif

} // namespace hazard::standin
