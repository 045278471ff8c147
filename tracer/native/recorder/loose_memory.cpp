#include "recorder/loose_memory.h"

#include <sched.h>

#include <algorithm>
#include <atomic>

#include "common/arguments.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxUses = 4096;

struct PublishedSpan {
    std::atomic<Word> start;
    std::atomic<Word> end;
};

PublishedSpan published[kMaxUses];
std::atomic<std::size_t> published_count{0};
std::atomic<unsigned> revision{0}; // Odd while the spans change.

} // namespace

bool LooseMemory::is_empty() {
    return published_count.load(std::memory_order_relaxed) == 0;
}

// A wrong yes would send an unrelated free() to the recorder's lock, perhaps under one of the
// loader's. The writer takes no lock while it writes, so trying again is safe.
bool LooseMemory::overlaps(const char* start, std::size_t size) {
    const auto is_hit = [&](const PublishedSpan& span) {
        return to_word(start) < span.end && span.start < to_word(start) + size;
    };
    for (;; sched_yield()) {
        const unsigned before = revision;
        const bool found = std::any_of(published, published + published_count, is_hit);
        if (before % 2 == 0 && revision == before) {
            return found;
        }
    }
}

void LooseMemory::publish(std::size_t first_changed) const {
    ++revision;
    for (std::size_t index = first_changed; index < uses_.size(); ++index) {
        published[index].start = to_word(uses_[index].start());
        published[index].end = to_word(uses_[index].end());
    }
    published_count = uses_.size();
    ++revision;
}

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
    publish(before);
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
    if (uses_.size() < kMaxUses) {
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
        publish();
    }
}

bool LooseMemory::involves(QueueId queue) const {
    return std::any_of(uses_.begin(), uses_.end(),
                       [&](const Use& use) { return use.transfer.queue == queue; });
}

void LooseMemory::forget_all() {
    uses_.clear();
    publish();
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
    publish();
    return frees;
}

} // namespace hazard
