// The memory under pending transfers that the program can release with free() or munmap().
#pragma once

#include "recorder/core/footprints.h"
#include "recorder/core/pending.h"
#include "recorder/host/published_ranges.h"

namespace hazard {

class FreeableMemory {
  public:
    explicit FreeableMemory(Spool& spool) : spool_(spool) {}

    void add(Submission transfer, const Accesses& accesses) {
        for (const Access& access : accesses) {
            if (access.place.host_address != nullptr && access.place.can_be_freed) {
                add({access.place, transfer});
            }
        }
    }

    void retire(const Clock& clock) {
        if (uses_.retire(clock)) {
            published::under_transfers.publish(uses_);
        }
    }

    bool involves(QueueId queue) const { return uses_.involves(queue); }

    void forget_all() {
        uses_.clear();
        published::under_transfers.publish(uses_);
    }

    // The parts of a block that pending transfers use, as frees. They are forgotten.
    Accesses release(const char* block, std::size_t size) {
        Accesses frees;
        uses_.erase_if([&](const Use& use) {
            const char* start = std::max(block, use.start());
            const char* end = std::min(block + size, use.end());
            const bool is_hit = use.start() < block + size && block < use.end();
            if (is_hit) {
                frees.push_back({use.place.part(to_word(start) - to_word(use.start()),
                                                to_word(end) - to_word(start)),
                                 Mode::Free});
            }
            return is_hit;
        });
        published::under_transfers.publish(uses_);
        return frees;
    }

  private:
    struct Use {
        Place place;
        Submission work;

        const char* start() const { return place.host_address; }
        const char* end() const { return place.host_address + place.range.length; }
    };

    void add(const Use& use) {
        for (Use& known : uses_) {
            if (known.place.range == use.place.range && known.work.queue == use.work.queue) {
                known.work = use.work;
                return;
            }
        }
        if (uses_.size() == PublishedRanges::kCapacity) {
            spool_.gap(
                gaps::kFrees,
                "pending transfers used too many ranges of host memory to notice a free of each");
            return;
        }
        uses_.push_back(use);
        published::under_transfers.publish(uses_, uses_.size() - 1);
        if (!sees_all_frees()) {
            spool_.gap(gaps::kFrees, "the program has an allocator of its own, so a free of memory "
                                     "under a pending transfer may not be seen");
        }
    }

    Spool& spool_;
    PendingList<Use> uses_;
};

} // namespace hazard
