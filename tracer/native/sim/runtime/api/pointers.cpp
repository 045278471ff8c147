// What the runtime and the driver say about an address.
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

// The numbers are the same in CUDA and in HIP.
enum class Attribute : int {
    Context = 1,
    MemoryType = 2,
    DevicePointer = 3,
    HostPointer = 4,
    SyncMemops = 6,
    BufferId = 7,
    IsManaged = 8,
    DeviceOrdinal = 9,
    RangeStart = 11,
    RangeSize = 12,
    Mapped = 13,
};

enum class MemoryType : int { Unregistered, Host, Device, Managed };

constexpr int kNoDevice = -2;

struct PointerAttributes {
    MemoryType type;
    int device;
    const void* device_pointer;
    const void* host_pointer;
};

PointerAttributes attributes_of(const void* pointer) {
    const auto allocation = state().memory.find(pointer);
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

template <class Value> void answer(void* result, Value value) {
    require(result != nullptr);
    *static_cast<Value*>(result) = value;
}

// For memory that the driver does not know, the answers are null.
void describe_pointer(void* result, Attribute attribute, const void* pointer) {
    const PointerAttributes seen = attributes_of(pointer);
    const bool known = seen.type != MemoryType::Unregistered;
    const Allocation allocation = known ? *state().memory.find(pointer) : Allocation{};
    switch (attribute) {
    case Attribute::Context:
        return answer(result, known ? &primary_context(seen.device) : nullptr);
    case Attribute::MemoryType:
        return answer(result, seen.type == MemoryType::Managed ? MemoryType::Device : seen.type);
    case Attribute::DevicePointer:
        return answer(result, seen.device_pointer);
    case Attribute::HostPointer:
        return answer(result, known ? seen.host_pointer : nullptr);
    case Attribute::SyncMemops:
        return answer(result, allocation.synchronous);
    case Attribute::BufferId:
    case Attribute::RangeStart:
        return answer(result, allocation.base);
    case Attribute::IsManaged:
        return answer(result, seen.type == MemoryType::Managed);
    case Attribute::DeviceOrdinal:
        return answer(result, seen.device);
    case Attribute::RangeSize:
        return answer(result, allocation.size);
    case Attribute::Mapped:
        return answer(result, known);
    }
    refuse("pointer attribute " + std::to_string(static_cast<int>(attribute)));
}

void describe_in_full(unsigned count, Attribute* attributes, void** results, const void* pointer) {
    require(attributes != nullptr && results != nullptr);
    for (unsigned index = 0; index < count; ++index) {
        describe_pointer(results[index], attributes[index], pointer);
    }
}

Allocation& allocation_at(const void* pointer, Status otherwise = Status::InvalidValue) {
    const auto allocation = state().memory.find(pointer);
    require(allocation != nullptr, otherwise);
    return *allocation;
}

} // namespace

CALL(PointerGetAttributes, [](PointerAttributes& attributes, const void* pointer) {
    attributes = attributes_of(pointer);
    // HIP 5 has no number for pageable memory: it counts from Host, and calls managed Device.
    if (kIsHip && linked_version() == 5) {
        require(attributes.type != MemoryType::Unregistered);
        attributes.type = MemoryType{attributes.type == MemoryType::Host ? 0 : 1};
    }
})

CU_CALL(PointerGetAttributes, describe_in_full)
HIP_CALL(DrvPointerGetAttributes, describe_in_full)
DRIVER_CALL(PointerGetAttribute, [](void* result, Attribute attribute, const void* pointer) {
    allocation_at(pointer);
    describe_pointer(result, attribute, pointer);
})
DRIVER_CALL(PointerSetAttribute, [](const bool& value, Attribute attribute, const void* pointer) {
    require(attribute == Attribute::SyncMemops);
    allocation_at(pointer).synchronous = value;
})

DRIVER_V2_CALL(MemGetAddressRange, [](void** base, size_t* size, const void* pointer) {
    const Allocation& allocation = allocation_at(pointer, Status::NotFound);
    put_if_wanted(base, allocation.base);
    put_if_wanted(size, allocation.size);
})

CALL(HostGetDevicePointer, [](void*& device_pointer, void* host_pointer) {
    require(allocation_at(host_pointer).is_host());
    device_pointer = host_pointer;
})
CU_CALL(MemHostGetDevicePointer_v2, like::cudaHostGetDevicePointer)

} // namespace hazard::standin
