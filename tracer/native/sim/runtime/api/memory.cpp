// Allocating, registering and freeing memory.
#include "recorder/cuda_hip/structs.h"
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

constexpr size_t kPitchAlignment = 512;

template <MemoryKind kind> void allocate(void*& pointer, size_t size) {
    const int device = current_context().device;
    require(kind != MemoryKind::Device || size <= state().memory.free_bytes_on(device),
            Status::OutOfMemory);
    pointer = state().memory.allocate(kind, device, size);
}

// Unlike the runtime API, the driver refuses to allocate nothing.
template <MemoryKind kind> void allocate_by_driver(void*& pointer, size_t size) {
    require(size > 0);
    allocate<kind>(pointer, size);
}

void allocate_rows(void*& pointer, size_t& pitch, size_t width, size_t rows) {
    const size_t padded = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
    allocate<MemoryKind::Device>(pointer, padded * rows);
    pitch = padded;
}

void allocate_volume(runtime::PitchedPointer& result, runtime::Extent extent) {
    result = {nullptr, 0, extent.width, extent.rows};
    void* start = nullptr;
    allocate_rows(start, result.pitch, extent.width, extent.rows * extent.slices);
    result.start = static_cast<char*>(start);
}

void register_host(void* base, size_t size) {
    require(base != nullptr && size > 0);
    require(!state().memory.overlaps(base, size), Status::HostMemoryAlreadyRegistered);
    state().memory.adopt(MemoryKind::Registered, current_context().device, base, size);
}

// The allocation that starts at `base`, which must be of one of the kinds.
Allocation whole(const void* base, const std::set<MemoryKind>& kinds,
                 Status otherwise = Status::InvalidValue) {
    const auto allocation = state().memory.find(base);
    require(allocation && allocation->base == base && kinds.count(allocation->kind) == 1,
            otherwise);
    require(allocation->freed_by == nullptr);
    return *allocation;
}

Allocation whole_on_device(const void* base) {
    return whole(base, {MemoryKind::Device, MemoryKind::Managed, MemoryKind::Pool});
}

void release(const Allocation& allocation) {
    if (allocation.kind != MemoryKind::Pool) {
        finish_everything();
    }
    state().memory.forget(allocation.base, allocation.size);
}

void free_on_device(void* base) {
    if (base != nullptr) {
        release(whole_on_device(base));
    }
}

void free_host(void* base) {
    if (base != nullptr) {
        release(whole(base, {MemoryKind::Pinned}));
    }
}

void unregister_host(void* base) {
    release(whole(base, {MemoryKind::Registered}, Status::HostMemoryNotRegistered));
}

void allocate_async(void*& pointer, size_t size, Stream& stream) {
    require(size <= kDeviceMemory, Status::OutOfMemory);
    submit(stream, {WorkKind::Allocate});
    pointer = state().memory.allocate_from_pool(stream.device, size, &stream);
}

void free_async(void* base, Stream& stream) {
    if (base == nullptr) {
        return;
    }
    whole_on_device(base);
    submit(stream, {WorkKind::Free});
    // A graph uses its memory again at every launch.
    if (!stream.captured.active()) {
        state().memory.return_to_pool(base, &stream);
    }
}

// A pool has no state, so any address will do: every allocation takes its device from its stream.
void get_pool(void*& pool, Device device) {
    pool = &primary_context(device).flags;
}

} // namespace

CALL(Malloc, allocate<MemoryKind::Device>)
HIP_CALL(ExtMallocWithFlags, allocate<MemoryKind::Device>)
CU_CALL(MemAlloc_v2, allocate_by_driver<MemoryKind::Device>)
CALL(MallocManaged, allocate<MemoryKind::Managed>)
CU_CALL(MemAllocManaged, allocate_by_driver<MemoryKind::Managed>)
CALL(MallocPitch, allocate_rows)
DRIVER_V2_CALL(MemAllocPitch, allocate_rows)
CALL(Malloc3D, allocate_volume)
CALL(Free, free_on_device)
CU_CALL(MemFree_v2, free_on_device)

CALL(MallocHost, allocate<MemoryKind::Pinned>)
CALL(HostAlloc, allocate<MemoryKind::Pinned>)
HIP_CALL(HostMalloc, allocate<MemoryKind::Pinned>)
DRIVER_V2_CALL(MemAllocHost, allocate<MemoryKind::Pinned>)
CU_CALL(MemHostAlloc, allocate<MemoryKind::Pinned>)
CALL(FreeHost, free_host)
HIP_CALL(HostFree, free_host)
CU_CALL(MemFreeHost, free_host)

CALL(HostRegister, register_host)
CU_CALL(MemHostRegister, register_host)
CU_CALL(MemHostRegister_v2, register_host)
CALL(HostUnregister, unregister_host)
CU_CALL(MemHostUnregister, unregister_host)

STREAM_CALL(MallocAsync, allocate_async)
CU_STREAM_CALL(MemAllocAsync, allocate_async)
STREAM_CALL(MallocFromPoolAsync, [](void*& pointer, size_t size, void*, Stream& stream) {
    allocate_async(pointer, size, stream);
})
CU_STREAM_CALL(MemAllocFromPoolAsync, like::cudaMallocFromPoolAsync)
STREAM_CALL(FreeAsync, free_async)
CU_STREAM_CALL(MemFreeAsync, free_async)

COMMON_CALL(DeviceGetDefaultMemPool, get_pool)
COMMON_CALL(DeviceGetMemPool, get_pool)
COMMON_CALL(MemPoolCreate, [](void*& pool) { get_pool(pool, Device{this_thread.device}); })
COMMON_CALL(MemPoolDestroy, [](void* pool) { require(pool != nullptr); })

// Pools keep no statistics. The first attributes are switches, and the others counts of bytes.
COMMON_CALL(MemPoolGetAttribute, [](void*, int attribute, char& value) {
    constexpr int kLastSwitch = 3;
    std::memset(&value, 0, attribute <= kLastSwitch ? sizeof(int) : sizeof(std::uint64_t));
})
COMMON_CALL(DeviceGetGraphMemAttribute, [](Device, int, std::uint64_t& bytes) { bytes = 0; })
COMMON_CALL(DeviceSetGraphMemAttribute, [](Device) {})

// Hints about where pages should live. All are in host memory already.
COMMON_CALL(MemPoolSetAttribute, do_nothing)
COMMON_CALL(MemPoolSetAccess, do_nothing)
COMMON_CALL(MemPoolTrimTo, do_nothing)
COMMON_CALL(MemAdvise, do_nothing)
COMMON_CALL(MemAdvise_v2, do_nothing)
COMMON_STREAM_CALL(MemPrefetchAsync, do_nothing)
COMMON_STREAM_CALL(MemPrefetchAsync_v2, do_nothing)
COMMON_STREAM_CALL(StreamAttachMemAsync, [](Stream&) {})

} // namespace hazard::standin
