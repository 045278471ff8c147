#include "sim/runtime/core/memory.h"

#include <sys/mman.h>

#include <algorithm>

namespace hazard::standin {
namespace {

const std::byte* bytes(const void* address) {
    return static_cast<const std::byte*>(address);
}

void unmap(Allocation* allocation) {
    munmap(allocation->base, allocation->size);
    delete allocation;
}

} // namespace

// Pages that only a kernel would have touched cost nothing.
void* map_pages(std::size_t size, int protection) {
    void* base =
        mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(base != MAP_FAILED, Status::OutOfMemory);
    return base;
}

void* Memory::allocate(MemoryKind kind, int device, std::size_t size) {
    if (size == 0) {
        return nullptr;
    }
    auto* base = static_cast<std::byte*>(map_pages(size, PROT_READ | PROT_WRITE));
    allocations_[base] = {new Allocation{kind, device, base, size}, unmap};
    return base;
}

void Memory::adopt(MemoryKind kind, int device, void* base, std::size_t size) {
    const Allocation allocation{kind, device, static_cast<std::byte*>(base), size};
    allocations_[allocation.base] = std::make_shared<Allocation>(allocation);
}

void Memory::forget(const void* base, std::size_t size) {
    allocations_.erase(allocations_.lower_bound(bytes(base)),
                       allocations_.lower_bound(bytes(base) + size));
}

void* Memory::allocate_from_pool(int device, std::size_t size, const void* stream) {
    for (auto block = pool_.begin(); block != pool_.end(); ++block) {
        if (Allocation& reused = **block; reused.freed_by == stream && reused.size == size) {
            reused.freed_by = nullptr;
            void* base = reused.base;
            pool_.erase(block);
            return base;
        }
    }
    return allocate(MemoryKind::Pool, device, size);
}

void Memory::return_to_pool(void* base, const void* stream) {
    pool_.emplace_back(find(base))->freed_by = stream;
}

void Memory::release_pool(int device) {
    for (const auto& block : pool_) {
        if (block->device == device) {
            allocations_.erase(block->base);
        }
    }
    pool_.remove_if([&](const auto& block) { return block->device == device; });
}

const std::shared_ptr<Allocation>& Memory::find(const void* address) const {
    static const std::shared_ptr<Allocation>& none = *new std::shared_ptr<Allocation>;
    const auto after = allocations_.upper_bound(bytes(address));
    if (after == allocations_.begin()) {
        return none;
    }
    const std::shared_ptr<Allocation>& candidate = std::prev(after)->second;
    return bytes(address) < candidate->base + candidate->size ? candidate : none;
}

bool Memory::overlaps(const void* base, std::size_t size) const {
    const auto next = allocations_.lower_bound(bytes(base));
    return find(base) || (next != allocations_.end() && next->first < bytes(base) + size);
}

bool Memory::holds(const void* base, std::size_t size) const {
    for (const Allocation* allocation = find(base).get(); allocation != nullptr;) {
        const std::byte* end = allocation->base + allocation->size;
        if (size <= static_cast<std::size_t>(end - bytes(base))) {
            return true;
        }
        allocation = allocation->kind == MemoryKind::Virtual ? find(end).get() : nullptr;
    }
    return false;
}

std::size_t Memory::free_bytes_on(int device) const {
    std::size_t used = 0;
    for (const auto& [base, allocation] : allocations_) {
        used += allocation->device == device && !allocation->is_host() ? allocation->size : 0;
    }
    return kDeviceMemory - std::min(used, kDeviceMemory);
}

} // namespace hazard::standin
