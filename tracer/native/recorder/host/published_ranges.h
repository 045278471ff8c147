// Ranges of memory that the hook on free() looks for. It runs in every free() of the process, so
// it reads them with no lock.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>

#include "common/arguments.h"

namespace hazard {

class PublishedRanges {
  public:
    static constexpr std::size_t kCapacity = 4096;

    bool is_empty() const { return count_.load(std::memory_order_relaxed) == 0; }

    // A wrong yes would send an unrelated free() to the recorder's lock, perhaps under one of the
    // loader's. The writer takes no lock while it writes, so trying again is safe.
    bool overlaps(const char* start, std::size_t size) const {
        const auto is_hit = [&](const Bounds& entry) {
            return to_word(start) < entry.end && entry.start < to_word(start) + size;
        };
        for (;; sched_yield()) {
            const unsigned before = revision_;
            const bool found = std::any_of(entries_, entries_ + count_, is_hit);
            if (before % 2 == 0 && revision_ == before) {
                return found;
            }
        }
    }

    // Needs the recorder's lock. Each item has a start() and an end().
    template <class Items> void publish(const Items& items, std::size_t first_changed = 0) {
        const std::size_t count = std::min(items.size(), kCapacity);
        ++revision_;
        for (std::size_t index = first_changed; index < count; ++index) {
            entries_[index].start = to_word(items[index].start());
            entries_[index].end = to_word(items[index].end());
        }
        count_ = count;
        ++revision_;
    }

  private:
    struct Bounds {
        std::atomic<Word> start{0};
        std::atomic<Word> end{0};
    };

    Bounds entries_[kCapacity];
    std::atomic<std::size_t> count_{0};
    std::atomic<unsigned> revision_{0}; // Odd while the entries change.
};

namespace published {

inline PublishedRanges under_transfers;
inline PublishedRanges under_graphs;
inline PublishedRanges buffer_objects; // ggml's, when its own calls to free them are not seen.

} // namespace published

// Defined with the hooks. False if the program brings an allocator of its own.
bool sees_all_frees();

} // namespace hazard
