// The live blocks of PyTorch's caching allocator for devices. Use it under the recorder's lock.
//
// Accesses still name the runtime's allocation, so that those of a block's successive owners meet.
#pragma once

#include "recorder/core/recorder.h"

namespace hazard::pytorch {

struct CachedBlock {
    const char* start;
    std::uint64_t size;
    Word stream; // The one that it was allocated on, and that can have it back at once.
    bool is_used_elsewhere = false;

    bool holds(const char* address) const { return to_word(address) - to_word(start) < size; }
};

class BlockTable {
  public:
    void add(const CachedBlock& block) { blocks_[block.start] = block; }

    // Returns whether a stream other than its own has used it.
    bool remove(const char* start) {
        const auto entry = blocks_.extract(start);
        return entry && entry.mapped().is_used_elsewhere;
    }

    void note_uses(const Spans& spans, const Queue& stream) {
        for (const Span& span : spans) {
            if (CachedBlock* block = holder_of(span.address)) {
                block->is_used_elsewhere |= block->stream != stream.handle;
            }
        }
    }

    // How far a pointer can reach, if its allocation has so many bytes left. One into free memory
    // reaches the next block.
    std::uint64_t reach_of(const char* address, std::uint64_t left) {
        if (const CachedBlock* block = holder_of(address)) {
            return block->size - static_cast<std::uint64_t>(address - block->start);
        }
        const auto next = blocks_.upper_bound(address);
        return next != blocks_.end() ? std::min(left, to_word(next->first) - to_word(address))
                                     : left;
    }

  private:
    CachedBlock* holder_of(const char* address) {
        const auto after = blocks_.upper_bound(address);
        CachedBlock* block = after != blocks_.begin() ? &std::prev(after)->second : nullptr;
        return block != nullptr && block->holds(address) ? block : nullptr;
    }

    std::map<const char*, CachedBlock> blocks_;
};

// Never destroyed: tensors are freed by exit handlers.
inline BlockTable& cached_blocks() {
    static auto* const table = new BlockTable;
    return *table;
}

} // namespace hazard::pytorch
