// Reserving addresses and mapping memory into them, as ggml's pool does. On CUDA these are driver
// calls. Each mapping has its own pages: two mappings of one handle do not share their bytes.
#include <sys/mman.h>

#include "sim/runtime/api/api.h"

namespace hazard::standin {
namespace {

constexpr std::size_t kGranularity = std::size_t{2} << 20;

struct PhysicalMemory {
    int device;
};

// The start of CUmemAllocationProp and of hipMemAllocationProp.
struct AllocationProperties {
    int type, handle_types, location_type, device;
};

Handles<PhysicalMemory>& physical_memory() {
    static auto* const handles = new Handles<PhysicalMemory>(Status::InvalidValue);
    return *handles;
}

} // namespace

DRIVER_CALL(MemGetAllocationGranularity, , (std::size_t* size), { at(size) = kGranularity; })

DRIVER_CALL(MemAddressReserve, , (void** base, std::size_t size),
            { at(base) = map_pages(size, PROT_NONE); })
DRIVER_CALL(MemAddressFree, , (void* base, std::size_t size), { require(munmap(base, size) == 0); })

DRIVER_CALL(MemCreate, ,
            (Handle * memory, std::size_t size, const AllocationProperties* properties), {
                require(size > 0 && size % kGranularity == 0);
                runtime.check_device(at(properties).device);
                at(memory) = physical_memory().add({properties->device});
            })

DRIVER_CALL(MemRelease, , (Handle memory), { physical_memory().remove(memory); })

DRIVER_CALL(MemMap, , (void* base, std::size_t size, std::size_t, Handle memory), {
    const int device = physical_memory()[memory].device;
    require(!runtime.memory.overlaps(base, size));
    require(mprotect(base, size, PROT_READ | PROT_WRITE) == 0);
    runtime.memory.adopt(MemoryKind::Virtual, device, base, size);
})

DRIVER_CALL(MemSetAccess, , (void* base, std::size_t size),
            { require(runtime.memory.holds(base, size)); })

DRIVER_CALL(MemUnmap, , (void* base, std::size_t size), {
    require(runtime.memory.holds(base, size));
    require(runtime.memory.find(base)->kind == MemoryKind::Virtual);
    runtime.streams.finish_everything();
    runtime.memory.forget(base, size);
    madvise(base, size, MADV_DONTNEED);
})

} // namespace hazard::standin
