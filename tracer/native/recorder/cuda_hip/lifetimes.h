// Follows the memory that captured graphs use, to tell at a launch whether it is still there.
//
// A graph keeps addresses. Memory that has since been freed is gone even if another allocation has
// taken its address: the launch then works only by luck.
#pragma once

#include "recorder/core/buffers.h"
#include "recorder/cuda_hip/stack_frames.h"
#include "recorder/host/published_ranges.h"
#include "recorder/stacks/stacks.h"

namespace hazard {

// That of one runtime allocation, or of one range of the heap or of a stack.
struct Lifetime {
    TrackedBuffer buffer; // What the trace calls the memory once it is gone.
    std::optional<StackFrame> frame;
    bool has_ended = false;
    SavedStack ender; // Of the free. For a stack frame, that of the captured call.
};

class LifetimeTable {
  public:
    LifetimeTable(BufferTable& buffers, StackTable& stacks, Spool& spool)
        : buffers_(buffers), stacks_(stacks), spool_(spool) {}

    // It is followed for as long as the result is kept. Null for memory whose end cannot be seen.
    std::shared_ptr<Lifetime> follow(const char* address, std::uint64_t length, Side side) {
        const Place place = buffers_.place_of_address(address, length, side);
        // A device's own pointer to registered memory lasts only as long as the registration.
        if (place.host_address != nullptr && place.can_be_freed && side != Side::Device) {
            return follow_host_memory(place.host_address, length);
        }
        const TrackedBuffer* holder = buffers_.holder_of(address);
        if (holder == nullptr || !holder->is_from_runtime || holder->is_of_graph) {
            return nullptr;
        }
        std::weak_ptr<Lifetime>& known = allocations_[{holder->allocation, holder->id}];
        std::shared_ptr<Lifetime> lifetime = known.lock();
        if (lifetime == nullptr) {
            known = lifetime = std::make_shared<Lifetime>();
            lifetime->buffer = *holder;
        }
        // A released address that is not said to be the device's may be the heap's by now.
        if (holder->is_released && side == Side::Device && !lifetime->has_ended) {
            end(lifetime);
        }
        return lifetime;
    }

    void end_allocation(const TrackedBuffer& freed) {
        const auto last = allocations_.lower_bound({freed.allocation + 1, 0});
        std::for_each(allocations_.lower_bound({freed.allocation, freed.id}), last,
                      [&](const auto& entry) { end(entry.second); });
    }

    void end_mappings(const char* start, std::size_t size) {
        for (const auto& [ids, followed] : allocations_) {
            const std::shared_ptr<Lifetime> lifetime = followed.lock();
            if (lifetime != nullptr && to_word(lifetime->buffer.base) - to_word(start) < size) {
                end(lifetime);
            }
        }
    }

    void end_heap_block(const char* start, std::size_t size) {
        for (HeapRange& range : heap_) {
            if (start < range.end() && range.start() < start + size) {
                end(std::exchange(range.lifetime, {}));
            }
        }
        forget_unused();
    }

    // Whether the bytes at `address` are gone. If that cannot be told, it is a gap.
    bool is_gone(const Lifetime& lifetime, const char* address) {
        if (lifetime.frame) {
            const Liveness liveness = lifetime.frame->liveness();
            if (liveness == Liveness::Unknown) {
                spool_.gap(gaps::kGraphs, "a launched graph uses a stack frame that may have "
                                          "ended: it is another thread's, or too far from the "
                                          "launch");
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

    // Call it when graphs have been destroyed.
    void forget_unused() {
        for (auto entry = allocations_.begin(); entry != allocations_.end();) {
            entry = entry->second.expired() ? allocations_.erase(entry) : std::next(entry);
        }
        const auto is_unused = [](const HeapRange& range) { return range.lifetime.expired(); };
        heap_.erase(std::remove_if(heap_.begin(), heap_.end(), is_unused), heap_.end());
        published::under_graphs.publish(heap_);
    }

  private:
    struct HeapRange {
        const char* address;
        std::uint64_t length;
        std::weak_ptr<Lifetime> lifetime;

        const char* start() const { return address; }
        const char* end() const { return address + length; }
    };

    std::shared_ptr<Lifetime> follow_host_memory(const char* address, std::uint64_t length) {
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
            spool_.gap(gaps::kFrees,
                       "a captured graph uses host memory whose free may not be seen: "
                       "the program has an allocator of its own, or too many ranges");
        }
        return lifetime;
    }

    void end(const std::weak_ptr<Lifetime>& lifetime) {
        if (const std::shared_ptr<Lifetime> used = lifetime.lock()) {
            used->has_ended = true;
            used->ender = stacks_.save_current();
        }
    }

    BufferTable& buffers_;
    StackTable& stacks_;
    Spool& spool_;
    // By allocation and buffer: a device's second address for pinned memory is a later buffer.
    std::map<std::pair<BufferId, BufferId>, std::weak_ptr<Lifetime>> allocations_;
    std::vector<HeapRange> heap_;
};

} // namespace hazard
