#include "recorder/cuda_hip/lifetimes.h"

#include "recorder/host/published_ranges.h"

namespace hazard {

std::shared_ptr<Lifetime> LifetimeTable::follow(const char* address, std::uint64_t length,
                                                Side side) {
    const Place place = buffers_.place_of_address(address, length, side);
    // A device's own pointer to registered memory lasts only as long as the registration.
    if (place.host_address != nullptr && place.can_be_freed && side != Side::Device) {
        return follow_host_memory(place.host_address, length);
    }
    const TrackedBuffer* holder = buffers_.holder_of(address);
    const bool is_followed = holder != nullptr && holder->is_from_runtime && !holder->is_of_graph;
    const std::shared_ptr<Lifetime> lifetime = is_followed ? follow_allocation(*holder) : nullptr;
    // A released address that is not said to be the device's may be the heap's by now.
    if (is_followed && holder->is_released && side == Side::Device && !lifetime->has_ended) {
        end(lifetime);
    }
    return lifetime;
}

// A device's second address for pinned memory has a buffer of its own, in the same allocation.
std::shared_ptr<Lifetime> LifetimeTable::follow_allocation(const TrackedBuffer& allocation) {
    std::weak_ptr<Lifetime>& known = allocations_[allocation.id];
    std::shared_ptr<Lifetime> lifetime = known.lock();
    if (lifetime == nullptr) {
        known = lifetime = std::make_shared<Lifetime>();
        lifetime->buffer = allocation;
    }
    return lifetime;
}

std::shared_ptr<Lifetime> LifetimeTable::follow_host_memory(const char* address,
                                                            std::uint64_t length) {
    const auto lifetime = std::make_shared<Lifetime>();
    TrackedBuffer& buffer = lifetime->buffer;
    buffer.id = buffer.allocation = buffers_.new_id();
    buffer.memory = Memory::Host;
    lifetime->frame = StackFrame::holding(address);
    buffer.name = lifetime->frame ? "a stack frame that has ended" : "freed host memory";
    if (lifetime->frame) {
        lifetime->ender = stacks_.save_current();
        return lifetime;
    }
    heap_.push_back({address, length, lifetime});
    published::under_graphs.publish(heap_, heap_.size() - 1);
    if (heap_.size() > PublishedRanges::kCapacity || !sees_all_frees()) {
        spool_.gap(gaps::kFrees, "a captured graph uses host memory whose free may not be seen: "
                                 "the program has an allocator of its own, or too many ranges");
    }
    return lifetime;
}

void LifetimeTable::end(const std::weak_ptr<Lifetime>& lifetime) {
    if (const std::shared_ptr<Lifetime> used = lifetime.lock()) {
        used->has_ended = true;
        used->ender = stacks_.save_current();
    }
}

void LifetimeTable::end_allocation(const TrackedBuffer& allocation) {
    // Second addresses are defined after the allocation.
    for (auto entry = allocations_.lower_bound(allocation.id); entry != allocations_.end();
         ++entry) {
        const std::shared_ptr<Lifetime> lifetime = entry->second.lock();
        if (lifetime != nullptr && lifetime->buffer.allocation == allocation.allocation) {
            end(lifetime);
        }
        if (allocation.memory != Memory::Pinned) {
            break;
        }
    }
}

void LifetimeTable::end_mappings(const char* start, std::size_t size) {
    for (const auto& [id, followed] : allocations_) {
        const std::shared_ptr<Lifetime> lifetime = followed.lock();
        if (lifetime != nullptr && to_word(lifetime->buffer.base) - to_word(start) < size) {
            end(lifetime);
        }
    }
}

void LifetimeTable::end_heap_block(const char* start, std::size_t size) {
    for (HeapRange& range : heap_) {
        if (start < range.end() && range.start() < start + size) {
            end(std::exchange(range.lifetime, {}));
        }
    }
    forget_unused();
}

bool LifetimeTable::is_gone(const Lifetime& lifetime, const char* address) {
    if (lifetime.frame) {
        const Liveness liveness = lifetime.frame->liveness();
        if (liveness == Liveness::Unknown) {
            spool_.gap(gaps::kGraphs, "a launched graph uses a stack frame that may have ended: it "
                                      "is another thread's, or too far from the launch");
        }
        return liveness == Liveness::Gone;
    }
    if (lifetime.has_ended && lifetime.buffer.is_mapping) {
        // A program that has reserved the address can rightly map other memory there.
        const TrackedBuffer* holder = buffers_.holder_of(address);
        return holder == nullptr || !holder->is_mapping || holder->is_released;
    }
    return lifetime.has_ended;
}

void LifetimeTable::forget_unused() {
    for (auto entry = allocations_.begin(); entry != allocations_.end();) {
        entry = entry->second.expired() ? allocations_.erase(entry) : std::next(entry);
    }
    const auto is_unused = [](const HeapRange& range) { return range.lifetime.expired(); };
    heap_.erase(std::remove_if(heap_.begin(), heap_.end(), is_unused), heap_.end());
    published::under_graphs.publish(heap_);
}

} // namespace hazard
