// Follows the memory that captured graphs use, to tell at a launch whether it is still there.
//
// A graph keeps addresses. Memory that has since been freed is gone even if another allocation has
// taken its address: the launch then works only by luck.
#pragma once

#include <map>
#include <memory>

#include "recorder/core/buffers.h"
#include "recorder/cuda_hip/stack_frames.h"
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
    std::shared_ptr<Lifetime> follow(const char* address, std::uint64_t length, Side side);

    void end_allocation(const TrackedBuffer& allocation);
    void end_mappings(const char* start, std::size_t size);
    void end_heap_block(const char* start, std::size_t size);

    // Whether the bytes at `address` are gone. If that cannot be told, it is a gap.
    bool is_gone(const Lifetime& lifetime, const char* address);

    // Call it when graphs have been destroyed.
    void forget_unused();

  private:
    struct HeapRange {
        const char* address;
        std::uint64_t length;
        std::weak_ptr<Lifetime> lifetime;

        const char* start() const { return address; }
        const char* end() const { return address + length; }
    };

    std::shared_ptr<Lifetime> follow_allocation(const TrackedBuffer& allocation);
    std::shared_ptr<Lifetime> follow_host_memory(const char* address, std::uint64_t length);
    void end(const std::weak_ptr<Lifetime>& lifetime);

    BufferTable& buffers_;
    StackTable& stacks_;
    Spool& spool_;
    std::map<BufferId, std::weak_ptr<Lifetime>> allocations_;
    std::vector<HeapRange> heap_;
};

} // namespace hazard
