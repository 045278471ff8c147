// Reserving addresses and mapping memory into them, as ggml's pool does. On CUDA these are driver
// calls. Each mapping has its own pages: two mappings of one handle do not share their bytes.
#include <sys/mman.h>

#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

constexpr std::size_t kGranularity = std::size_t{2} << 20;

struct PhysicalMemory {
    static constexpr Status kWhenUnknown = Status::InvalidValue;
    int device;
};

// The start of CUmemAllocationProp and of hipMemAllocationProp.
struct AllocationProperties {
    int type, handle_types, location_type, device;
};

} // namespace

DRIVER_CALL(MemGetAllocationGranularity, [](size_t& size) { size = kGranularity; })
DRIVER_CALL(MemAddressReserve, [](void*& base, size_t size) { base = map_pages(size, PROT_NONE); })
DRIVER_CALL(MemAddressFree, [](void* base, size_t size) { require(munmap(base, size) == 0); })

DRIVER_CALL(MemCreate, [](PhysicalMemory*& memory, size_t size, const AllocationProperties& how) {
    require(size > 0 && size % kGranularity == 0);
    memory = keep(PhysicalMemory{checked_device(how.device)});
})
DRIVER_CALL(MemRelease, destroy<PhysicalMemory>)

DRIVER_CALL(MemMap, [](void* base, size_t size, size_t, PhysicalMemory& memory) {
    require(!state().memory.overlaps(base, size));
    require(mprotect(base, size, PROT_READ | PROT_WRITE) == 0);
    state().memory.adopt(MemoryKind::Virtual, memory.device, base, size);
})
DRIVER_CALL(MemUnmap, [](void* base, size_t size) {
    Memory& memory = state().memory;
    require(memory.holds(base, size) && memory.find(base)->kind == MemoryKind::Virtual);
    finish_everything();
    memory.forget(base, size);
    madvise(base, size, MADV_DONTNEED);
})
DRIVER_CALL(MemSetAccess, [](void* at, size_t size) { require(state().memory.holds(at, size)); })

} // namespace hazard::standin
