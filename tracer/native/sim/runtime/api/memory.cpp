// Allocating, registering and freeing memory.
#include "sim/runtime/api/api.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

constexpr std::size_t kPitchAlignment = 512;

enum class MemoryType : int { Unregistered, Host, Device, Managed };

struct PointerAttributes {
    MemoryType type;
    int device;
    const void* device_pointer;
    const void* host_pointer;
};

void allocate(Runtime& runtime, void** pointer, MemoryKind kind, std::size_t size) {
    require(pointer != nullptr);
    const int device = current_context().device;
    *pointer = kind == MemoryKind::Device ? runtime.allocate_on_device(kind, size)
                                          : runtime.memory.allocate(kind, device, size);
}

std::size_t allocate_rows(Runtime& runtime, void** pointer, std::size_t width, std::size_t rows) {
    const std::size_t pitch = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
    allocate(runtime, pointer, MemoryKind::Device, pitch * rows);
    return pitch;
}

// The allocation that starts at `base`, which must be of one of the kinds.
Allocation whole(const Runtime& runtime, const void* base, const std::set<MemoryKind>& kinds,
                 Status otherwise = Status::InvalidValue) {
    const auto allocation = runtime.memory.find(base);
    require(allocation && allocation->base == base && kinds.count(allocation->kind) == 1,
            otherwise);
    require(!runtime.memory.is_in_pool(base));
    return *allocation;
}

void release(Runtime& runtime, const Allocation& allocation) {
    if (allocation.kind != MemoryKind::Pool) {
        runtime.streams.finish_everything();
    }
    runtime.memory.forget(allocation.base, allocation.size);
}

void free_host(Runtime& runtime, void* base) {
    if (base != nullptr) {
        release(runtime, whole(runtime, base, {MemoryKind::Pinned}));
    }
}

Allocation whole_on_device(const Runtime& runtime, const void* base) {
    return whole(runtime, base, {MemoryKind::Device, MemoryKind::Managed, MemoryKind::Pool});
}

void free_on_device(Runtime& runtime, void* base) {
    if (base != nullptr) {
        release(runtime, whole_on_device(runtime, base));
    }
}

void register_host(Runtime& runtime, void* base, std::size_t size) {
    require(base != nullptr && size > 0);
    require(!runtime.memory.overlaps(base, size), Status::HostMemoryAlreadyRegistered);
    runtime.memory.adopt(MemoryKind::Registered, current_context().device, base, size);
}

void unregister_host(Runtime& runtime, void* base) {
    release(runtime,
            whole(runtime, base, {MemoryKind::Registered}, Status::HostMemoryNotRegistered));
}

void allocate_async(Runtime& runtime, void** pointer, std::size_t size, Handle handle) {
    Stream& stream = runtime.stream(handle);
    require(pointer != nullptr);
    require(size <= kDeviceMemory, Status::OutOfMemory);
    runtime.streams.submit(stream, {WorkKind::Allocate});
    *pointer = runtime.memory.allocate_from_pool(stream.device, size, &stream);
}

void free_async(Runtime& runtime, void* base, Handle handle) {
    Stream& stream = runtime.stream(handle);
    if (base == nullptr) {
        return;
    }
    whole_on_device(runtime, base);
    runtime.streams.submit(stream, {WorkKind::Free});
    // A graph uses its memory again at every launch.
    if (!stream.captured.active()) {
        runtime.memory.return_to_pool(base, &stream);
    }
}

PointerAttributes attributes_of(const Runtime& runtime, const void* pointer) {
    constexpr int kNoDevice = -2;
    const auto allocation = runtime.memory.find(pointer);
    if (allocation == nullptr) {
        return {MemoryType::Unregistered, kNoDevice, nullptr, pointer};
    }
    if (allocation->kind == MemoryKind::Managed) {
        return {MemoryType::Managed, allocation->device, pointer, pointer};
    }
    if (allocation->is_host()) {
        return {MemoryType::Host, allocation->device, pointer, pointer};
    }
    return {MemoryType::Device, allocation->device, pointer, nullptr};
}

void* seen_by_device(const Runtime& runtime, void* host_pointer) {
    require(attributes_of(runtime, host_pointer).type == MemoryType::Host);
    return host_pointer;
}

// A pool has no state: every allocation takes its device from its stream.
Handle pool_of(Runtime& runtime, int device) {
    runtime.check_device(device);
    return &runtime.streams.legacy(device).device;
}

// HIP 5 has no number for pageable memory: it counts from Host, and calls managed memory Device.
MemoryType as_hip5_type(MemoryType type) {
    require(type != MemoryType::Unregistered);
    return static_cast<MemoryType>(type == MemoryType::Host ? 0 : 1);
}

} // namespace

CALL(Malloc, (void** pointer, std::size_t size),
     { allocate(runtime, pointer, MemoryKind::Device, size); })
CALL(MallocManaged, (void** pointer, std::size_t size, unsigned),
     { allocate(runtime, pointer, MemoryKind::Managed, size); })
CALL(MallocHost, (void** pointer, std::size_t size),
     { allocate(runtime, pointer, MemoryKind::Pinned, size); })
CALL(HostAlloc, (void** pointer, std::size_t size, unsigned),
     { allocate(runtime, pointer, MemoryKind::Pinned, size); })
CALL(MallocPitch, (void** pointer, std::size_t* pitch, std::size_t width, std::size_t height),
     { at(pitch) = allocate_rows(runtime, pointer, width, height); })

CALL(Malloc3D, (PitchedPointer * result, Extent extent), {
    at(result) = {nullptr, 0, extent.width, extent.height};
    const std::size_t rows = extent.height * extent.depth;
    result->pitch = allocate_rows(runtime, &result->base, extent.width, rows);
})

CALL(Free, (void* base), { free_on_device(runtime, base); })
CALL(FreeHost, (void* base), { free_host(runtime, base); })

#ifdef HAZARD_HIP
DEFINE(hipHostMalloc, (void** pointer, std::size_t size, unsigned),
       { allocate(runtime, pointer, MemoryKind::Pinned, size); })
DEFINE(hipHostFree, (void* base), { free_host(runtime, base); })
DEFINE(hipExtMallocWithFlags, (void** pointer, std::size_t size, unsigned),
       { allocate(runtime, pointer, MemoryKind::Device, size); })
#endif

CALL(HostRegister, (void* base, std::size_t size), { register_host(runtime, base, size); })
CALL(HostUnregister, (void* base), { unregister_host(runtime, base); })
CALL(HostGetDevicePointer, (void** device_pointer, void* host_pointer),
     { at(device_pointer) = seen_by_device(runtime, host_pointer); })

CALL(PointerGetAttributes, (PointerAttributes * attributes, const void* pointer), {
    at(attributes) = attributes_of(runtime, pointer);
    if (kIsHip && linked_version() == 5) {
        attributes->type = as_hip5_type(attributes->type);
    }
})

STREAM_CALL(MallocAsync, (void** pointer, std::size_t size, Handle stream),
            { allocate_async(runtime, pointer, size, stream); })
STREAM_CALL(MallocFromPoolAsync, (void** pointer, std::size_t size, Handle, Handle stream),
            { allocate_async(runtime, pointer, size, stream); })
STREAM_CALL(FreeAsync, (void* base, Handle stream), { free_async(runtime, base, stream); })

COMMON_CALL(DeviceGetDefaultMemPool, (Handle * pool, int device),
            { at(pool) = pool_of(runtime, device); })
COMMON_CALL(DeviceGetMemPool, (Handle * pool, int device), { at(pool) = pool_of(runtime, device); })
COMMON_CALL(MemPoolCreate, (Handle * pool), { at(pool) = pool_of(runtime, this_thread.device); })
COMMON_CALL(MemPoolDestroy, (Handle pool), { require(pool != nullptr); })

// Unlike the runtime API, the driver refuses to allocate nothing.
CU_CALL(MemAlloc_v2, (void** pointer, std::size_t size), {
    require(size > 0);
    allocate(runtime, pointer, MemoryKind::Device, size);
})

CU_CALL(MemAllocManaged, (void** pointer, std::size_t size), {
    require(size > 0);
    allocate(runtime, pointer, MemoryKind::Managed, size);
})

DRIVER_CALL(MemAllocPitch, _v2,
            (void** pointer, std::size_t* pitch, std::size_t width, std::size_t height),
            { at(pitch) = allocate_rows(runtime, pointer, width, height); })
DRIVER_CALL(MemAllocHost, _v2, (void** pointer, std::size_t size),
            { allocate(runtime, pointer, MemoryKind::Pinned, size); })
CU_CALL(MemHostAlloc, (void** pointer, std::size_t size),
        { allocate(runtime, pointer, MemoryKind::Pinned, size); })
CU_CALL(MemFree_v2, (void* base), { free_on_device(runtime, base); })
CU_CALL(MemFreeHost, (void* base), { free_host(runtime, base); })
CU_CALL(MemHostRegister, (void* base, std::size_t size), { register_host(runtime, base, size); })
CU_CALL(MemHostRegister_v2, (void* base, std::size_t size), { register_host(runtime, base, size); })
CU_CALL(MemHostUnregister, (void* base), { unregister_host(runtime, base); })
CU_CALL(MemHostGetDevicePointer_v2, (void** device_pointer, void* host_pointer),
        { at(device_pointer) = seen_by_device(runtime, host_pointer); })

CU_STREAM_CALL(MemAllocAsync, (void** pointer, std::size_t size, Handle stream),
               { allocate_async(runtime, pointer, size, stream); })
CU_STREAM_CALL(MemAllocFromPoolAsync, (void** pointer, std::size_t size, Handle, Handle stream),
               { allocate_async(runtime, pointer, size, stream); })
CU_STREAM_CALL(MemFreeAsync, (void* base, Handle stream), { free_async(runtime, base, stream); })

// Hints about where pages should live. All are in host memory already.
COMMON_CALL(MemPoolSetAttribute, (), {})
COMMON_CALL(MemPoolSetAccess, (), {})
COMMON_CALL(MemPoolTrimTo, (), {})
COMMON_CALL(MemAdvise, (), {})
COMMON_CALL(MemAdvise_v2, (), {})
COMMON_STREAM_CALL(MemPrefetchAsync, (), {})
COMMON_STREAM_CALL(MemPrefetchAsync_v2, (), {})
COMMON_STREAM_CALL(StreamAttachMemAsync, (Handle stream), { runtime.stream(stream); })

} // namespace hazard::standin
