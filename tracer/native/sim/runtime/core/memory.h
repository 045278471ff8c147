// Every range that the runtime knows. All of it is host memory, at one address for host and device.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>

#include "sim/runtime/core/status.h"

namespace hazard::standin {

constexpr std::size_t kDeviceMemory = std::size_t{64} << 30;

enum class MemoryKind { Device, Pool, Managed, Pinned, Registered, Virtual, Variable };

// Queued copies share it, so that a program's use after free cannot crash the stand-in.
struct Allocation {
    MemoryKind kind;
    int device;
    std::byte* base;
    std::size_t size;
    // Whether the calls without "Async" wait for their transfers of it.
    bool synchronous = false;
    // While it is in the pool, the stream that freed it.
    const void* freed_by = nullptr;

    bool is_host() const { return kind == MemoryKind::Pinned || kind == MemoryKind::Registered; }
};

class Memory {
  public:
    void* allocate(MemoryKind kind, int device, std::size_t size);
    // Takes note of a range that someone else has mapped.
    void adopt(MemoryKind kind, int device, void* base, std::size_t size);
    void forget(const void* base, std::size_t size);

    // A freed pool block stays mapped, since other streams may not have reached the free. Only the
    // stream that freed it gets it again, so that addresses do not depend on the schedule.
    void* allocate_from_pool(int device, std::size_t size, const void* stream);
    void return_to_pool(void* base, const void* stream);
    void release_pool(int device);

    // Null for pageable memory. Copy it to keep it.
    const std::shared_ptr<Allocation>& find(const void* address) const;
    bool overlaps(const void* base, std::size_t size) const;
    // Whether the range stays inside the allocation, or the adjoining mappings, where it starts.
    bool holds(const void* base, std::size_t size) const;
    std::size_t free_bytes_on(int device) const;

  private:
    std::map<const std::byte*, std::shared_ptr<Allocation>> allocations_;
    std::list<std::shared_ptr<Allocation>> pool_;
};

void* map_pages(std::size_t size, int protection);

} // namespace hazard::standin
