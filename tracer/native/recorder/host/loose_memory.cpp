#include "recorder/host/loose_memory.h"

#include <algorithm>

#include "recorder/host/published_ranges.h"

namespace hazard {

void LooseMemory::add(Submission transfer, const Accesses& accesses) {
    const std::size_t before = uses_.size();
    for (const Access& access : accesses) {
        if (access.place.host_address != nullptr && access.place.can_be_freed) {
            add({access.place, transfer});
        }
    }
    if (uses_.size() == before) {
        return;
    }
    published::under_transfers.publish(uses_, before);
    if (!sees_all_frees()) {
        spool_.gap(gaps::kFrees,
                   "the program has an allocator of its own, so a free of memory under a "
                   "pending transfer may not be seen");
    }
}

void LooseMemory::add(const Use& use) {
    for (Use& known : uses_) {
        if (known.place.range == use.place.range && known.transfer.queue == use.transfer.queue) {
            known.transfer = use.transfer;
            return;
        }
    }
    if (uses_.size() < PublishedRanges::kCapacity) {
        uses_.push_back(use);
    } else {
        spool_.gap(gaps::kFrees,
                   "pending transfers used too many ranges of host memory to notice a "
                   "free of each");
    }
}

void LooseMemory::retire(const Clock& clock) {
    const auto is_done = [&](const Use& use) { return clock.covers(use.transfer); };
    const auto kept = std::remove_if(uses_.begin(), uses_.end(), is_done);
    if (kept != uses_.end()) {
        uses_.erase(kept, uses_.end());
        published::under_transfers.publish(uses_);
    }
}

bool LooseMemory::involves(QueueId queue) const {
    return std::any_of(uses_.begin(), uses_.end(),
                       [&](const Use& use) { return use.transfer.queue == queue; });
}

void LooseMemory::forget_all() {
    uses_.clear();
    published::under_transfers.publish(uses_);
}

Accesses LooseMemory::release(const char* start, std::size_t size) {
    const char* end = start + size;
    const auto hit = std::stable_partition(uses_.begin(), uses_.end(), [&](const Use& use) {
        return use.end() <= start || end <= use.start();
    });
    Accesses frees;
    for (auto use = hit; use != uses_.end(); ++use) {
        Place place = use->place;
        place.host_address = std::max(start, use->start());
        place.range.offset += static_cast<std::uint64_t>(place.host_address - use->start());
        place.range.length =
            static_cast<std::uint64_t>(std::min(end, use->end()) - place.host_address);
        frees.push_back({place, Mode::Free});
    }
    uses_.erase(hit, uses_.end());
    published::under_transfers.publish(uses_);
    return frees;
}

} // namespace hazard
