#include "recorder/host/watch.h"

#include <algorithm>

#include "recorder/host/guards/pages.h"
#include "recorder/support/safe_copy.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxTrackedRanges = 4096;
constexpr std::size_t kChunkSize = 256 * Fingerprint::kBlockSize;

template <class Item, class Predicate> void erase_if(std::vector<Item>& items, Predicate doomed) {
    items.erase(std::remove_if(items.begin(), items.end(), doomed), items.end());
}

// A watch can go from one way of reading to the other, so both take the same chunks.
std::optional<Fingerprint> fingerprint_of(const char* address, std::size_t length, bool is_safe) {
    static char chunk[kChunkSize];
    Fingerprint print;
    for (std::size_t done = 0; done < length; done += kChunkSize) {
        const std::size_t size = std::min(kChunkSize, length - done);
        if (!is_safe && !copy_safely(chunk, address + done, size)) {
            return std::nullopt;
        }
        print.add_bytes(is_safe ? address + done : chunk, size);
    }
    return print;
}

bool writes_host_memory(const Access& access) {
    return access.mode != Mode::Read && access.place.host_address != nullptr;
}

} // namespace

// A runtime's own allocation goes all at once, so for a large one a single byte is proof enough.
bool HostWatch::is_safe_to_read(const Watch& watch) const {
    char first = 0;
    return !buffers_may_vanish_ &&
           (!watch.may_vanish || (watch.is_runtimes_own && watch.range.length > kChunkSize &&
                                  copy_safely(&first, watch.address, 1)));
}

std::optional<Fingerprint> HostWatch::read(const Watch& watch) {
    const std::optional<Fingerprint> print =
        fingerprint_of(watch.address, watch.range.length, is_safe_to_read(watch));
    if (!print && !is_exiting_) {
        spool_.gap(gaps::kStores,
                   "host memory that pending work reads was unmapped or could not be "
                   "read, so it was not watched for direct stores");
    }
    return print;
}

void HostWatch::begin(Submission submission, const Accesses& accesses) {
    for (const Access& access : accesses) {
        if (writes_host_memory(access)) {
            note_write(submission, access.place.range);
        }
    }
    for (const Access& access : accesses) {
        if (access.mode == Mode::Read && access.place.host_address != nullptr) {
            watch_read(submission, access.place);
        }
    }
}

void HostWatch::note_write(Submission writer, const Range& range) {
    // When the list is full, an entry grows instead: watching less is safe, watching more is not.
    const bool full = pending_writes_.size() >= kMaxTrackedRanges;
    for (PendingWrite& write : pending_writes_) {
        const bool related =
            write.writer.queue == writer.queue && write.range.allocation == range.allocation;
        if (related && (full || write.range == range)) {
            const std::uint64_t start = std::min(write.range.offset, range.offset);
            const std::uint64_t end = std::max(write.range.end(), range.end());
            write = {{range.allocation, start, end - start}, writer};
            return;
        }
    }
    pending_writes_.push_back({range, writer});
}

void HostWatch::watch_read(Submission reader, const Place& place) {
    if (place.is_weights) {
        spool_.gap(gaps::kUnwatched, "weights in host memory are not watched for direct stores");
        return;
    }
    if (place.is_write_combined) {
        if (!guards::enabled) {
            spool_.gap(gaps::kStores, "write-combined memory is too slow to read, so it is watched "
                                      "for direct stores only with --watch-reads");
        }
        return;
    }
    Watches pieces{{place.range,
                    place.host_address,
                    place.may_vanish,
                    place.is_pinned && !place.can_be_freed,
                    reader,
                    reader.number,
                    reader.number,
                    {}}};
    for (const PendingWrite& write : pending_writes_) {
        if (write.range.overlaps(place.range)) {
            pieces = without(pieces, write.range);
            spool_.gap(gaps::kUnwatched,
                       "host memory that queued work has written is not watched for "
                       "direct stores until the host explicitly waits for that work");
        }
    }
    for (const Watch& piece : pieces) {
        add(piece);
    }
}

void HostWatch::add(Watch watch) {
    const EventNumber alike_from = callbacks.last_change(watch.reader.queue);
    for (Watch& known : watches_) {
        if (known.range == watch.range && known.reader.queue == watch.reader.queue &&
            std::min(known.first_reader, watch.first_reader) >= alike_from) {
            known.reader.number = std::max(known.reader.number, watch.reader.number);
            known.first_reader = std::min(known.first_reader, watch.first_reader);
            return;
        }
    }
    if (watches_.size() >= kMaxTrackedRanges) {
        spool_.gap(gaps::kStores,
                   "pending work read too many ranges of host memory to watch them all");
    } else if (const std::optional<Fingerprint> print = read(watch)) {
        watch.print = *print;
        watches_.push_back(watch);
    }
}

HostWatch::Watches HostWatch::without(const Watches& watches, const Range& hole) {
    Watches remaining;
    for (const Watch& watch : watches) {
        const auto keep = [&](std::uint64_t start, std::uint64_t end) {
            if (start < end) {
                remaining.push_back(watch);
                remaining.back().range = {watch.range.allocation, start, end - start};
                remaining.back().address += start - watch.range.offset;
            }
        };
        if (watch.range.overlaps(hole)) {
            keep(watch.range.offset, hole.offset);
            keep(hole.end(), watch.range.end());
        } else {
            remaining.push_back(watch);
        }
    }
    return remaining;
}

void HostWatch::exclude_written(const Accesses& accesses) {
    for (const Access& access : accesses) {
        if (watches_.empty() || !writes_host_memory(access)) {
            continue;
        }
        const Range& hole = access.place.range;
        const auto hit = std::partition(watches_.begin(), watches_.end(), [&](const Watch& watch) {
            return !watch.range.overlaps(hole);
        });
        Watches touched;
        std::for_each(hit, watches_.end(), [&](const Watch& watch) { touched.push_back(watch); });
        const Watches pieces = without(touched, hole);
        watches_.erase(hit, watches_.end());
        for (const Watch& piece : pieces) {
            add(piece);
        }
    }
}

template <class Selector> HostStores HostWatch::compare(Selector selected, EventNumber now) {
    HostStores stores;
    stores.unchanged_at = now;
    erase_if(watches_, [&](Watch& watch) {
        if (!selected(watch)) {
            return false;
        }
        const std::optional<Fingerprint> print = read(watch);
        if (print == watch.print) {
            watch.unchanged_at = now;
            return false;
        }
        if (print && may_be_callbacks_doing(watch)) {
            watch.print = *print;
            return false;
        }
        if (print) {
            stores.accesses.push_back({{watch.range}, Mode::Write, false});
            stores.unchanged_at = std::min(stores.unchanged_at, watch.unchanged_at);
        }
        return true;
    });
    return stores;
}

HostStores HostWatch::compare_all(EventNumber now) {
    return compare([](const Watch&) { return true; }, now);
}

HostStores HostWatch::compare_touched(const Accesses& accesses, EventNumber now) {
    const auto touched = [&](const Watch& watch) {
        return std::any_of(accesses.begin(), accesses.end(), [&](const Access& access) {
            return access.place.range.overlaps(watch.range);
        });
    };
    return compare(touched, now);
}

HostStores HostWatch::compare_covered(const Clock& clock, EventNumber now) {
    const auto covered = [&](const Watch& watch) {
        return clock.covers({watch.reader.queue, watch.first_reader});
    };
    return compare(covered, now);
}

HostStores HostWatch::compare_buffers(EventNumber now) {
    return compare([](const Watch& watch) { return watch.range.allocation != kOrdinaryMemory; },
                   now);
}

// For a watch that has changed. A callback that has not started may yet wait for just this store.
bool HostWatch::may_be_callbacks_doing(const Watch& watch) {
    const DueCallbacks::Ahead ahead = callbacks.ahead_of({watch.reader.queue, watch.first_reader});
    if (ahead == DueCallbacks::Ahead::Pending) {
        spool_.gap(gaps::kCallback,
                   "the host stored into memory that work behind a pending host "
                   "callback reads, which is a race unless the callback waits for the store");
    }
    return ahead != DueCallbacks::Ahead::None;
}

void HostWatch::finish_callback(Submission callback) {
    for (Watch& watch : watches_) {
        if (callbacks.is_ahead_of(callback, {watch.reader.queue, watch.first_reader})) {
            watch.print = read(watch).value_or(watch.print);
        }
    }
    callbacks.remove(callback);
}

void HostWatch::retire(const Clock& clock) {
    erase_if(watches_, [&](const Watch& watch) { return clock.covers(watch.reader); });
    erase_if(pending_writes_,
             [&](const PendingWrite& write) { return clock.covers(write.writer); });
}

bool HostWatch::involves(QueueId queue) const {
    return std::any_of(watches_.begin(), watches_.end(),
                       [&](const Watch& watch) { return watch.reader.queue == queue; }) ||
           std::any_of(pending_writes_.begin(), pending_writes_.end(),
                       [&](const PendingWrite& write) { return write.writer.queue == queue; });
}

bool HostWatch::is_being_written(const Range& range) const {
    return std::any_of(pending_writes_.begin(), pending_writes_.end(),
                       [&](const PendingWrite& write) { return write.range.overlaps(range); });
}

void HostWatch::forget_all() {
    watches_.clear();
    pending_writes_.clear();
    callbacks.forget_all();
}

} // namespace hazard
