// What the driver says about an address.
#include "sim/runtime/api/api.h"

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

template <class Value> void answer(void* result, Value value) {
    at(static_cast<Value*>(result)) = value;
}

Allocation& allocation_at(const Runtime& runtime, const void* pointer,
                          Status otherwise = Status::InvalidValue) {
    const auto allocation = runtime.memory.find(pointer);
    require(allocation != nullptr, otherwise);
    return *allocation;
}

// For memory that the driver does not know, `allocation` is null and so are the answers.
void describe_pointer(Runtime& runtime, const Allocation* allocation, const void* pointer,
                      Attribute attribute, void* result) {
    constexpr int kHost = 1, kDevice = 2, kNoDevice = -2;
    const bool known = allocation != nullptr;
    const Allocation one = known ? *allocation : Allocation{MemoryKind::Device, kNoDevice, {}, 0};
    const bool managed = one.kind == MemoryKind::Managed;
    switch (attribute) {
    case Attribute::Context:
        return answer(result, known ? &runtime.contexts.primary(one.device) : nullptr);
    case Attribute::MemoryType:
        return answer(result, !known ? 0 : one.is_host() ? kHost : kDevice);
    case Attribute::DevicePointer:
        return answer(result, known ? pointer : nullptr);
    case Attribute::HostPointer:
        return answer(result, one.is_host() || managed ? pointer : nullptr);
    case Attribute::SyncMemops:
        return answer(result, one.synchronous);
    case Attribute::BufferId:
    case Attribute::RangeStart:
        return answer(result, one.base);
    case Attribute::IsManaged:
        return answer(result, managed);
    case Attribute::DeviceOrdinal:
        return answer(result, one.device);
    case Attribute::RangeSize:
        return answer(result, one.size);
    case Attribute::Mapped:
        return answer(result, known);
    }
    throw Failure{Status::NotSupported};
}

void describe_pointer(Runtime& runtime, unsigned count, const Attribute* attributes, void** results,
                      const void* pointer) {
    require(attributes != nullptr && results != nullptr);
    const auto allocation = runtime.memory.find(pointer);
    for (unsigned index = 0; index < count; ++index) {
        describe_pointer(runtime, allocation.get(), pointer, attributes[index], results[index]);
    }
}

} // namespace

DRIVER_CALL(PointerGetAttribute, , (void* result, Attribute attribute, const void* pointer), {
    describe_pointer(runtime, &allocation_at(runtime, pointer), pointer, attribute, result);
})

#define MANY_ATTRIBUTES(name)                                                                      \
    DRIVER_CALL(                                                                                   \
        name, ,                                                                                    \
        (unsigned count, const Attribute* attributes, void** results, const void* pointer),        \
        { describe_pointer(runtime, count, attributes, results, pointer); })

#ifdef HAZARD_HIP
MANY_ATTRIBUTES(DrvPointerGetAttributes)
#else
MANY_ATTRIBUTES(PointerGetAttributes)
#endif

DRIVER_CALL(PointerSetAttribute, , (const bool* value, Attribute attribute, const void* pointer), {
    require(attribute == Attribute::SyncMemops);
    allocation_at(runtime, pointer).synchronous = at(value);
})

DRIVER_CALL(MemGetAddressRange, _v2, (void** base, std::size_t* size, const void* pointer), {
    const Allocation& allocation = allocation_at(runtime, pointer, Status::NotFound);
    put_if_wanted(base, allocation.base);
    put_if_wanted(size, allocation.size);
})

} // namespace hazard::standin
