#include "recorder/watch.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

namespace hazard {
namespace {

constexpr std::size_t kMaxTrackedRanges = 4096;
constexpr std::size_t kChunkSize = 64 << 10;

template <class Item, class Predicate> void erase_if(std::vector<Item>& items, Predicate doomed) {
    items.erase(std::remove_if(items.begin(), items.end(), doomed), items.end());
}

// The kernel copies the bytes, so memory that was unmapped is an error and not a crash.
std::optional<Fingerprint> fingerprint_safely(const char* address, std::size_t length) {
    static char chunk[kChunkSize];
    Fingerprint print;
    for (std::size_t done = 0; done < length; done += kChunkSize) {
        const std::size_t size = std::min(kChunkSize, length - done);
        const iovec to{chunk, size};
        const iovec from{const_cast<char*>(address) + done, size};
        if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != static_cast<ssize_t>(size)) {
            return std::nullopt;
        }
        print.add_bytes(chunk, size);
    }
    return print;
}

bool writes_host_memory(const Access& access) {
    return access.mode != Mode::Read && access.place.host_address != nullptr;
}

const char* why_unwatched(const Place& place, bool callback_is_due) {
    if (place.is_weights) {
        return "weights in host memory are not watched for direct stores";
    }
    if (place.is_write_combined) {
        return "write-combined memory is not watched for direct stores";
    }
    if (callback_is_due) {
        return "host memory that is read after a pending host callback, which may fill it, is not "
               "watched for direct stores";
    }
    return nullptr;
}

} // namespace

bool Submission::covered_by(const Clock& clock) const {
    const auto entry = clock.find(queue);
    return entry != clock.end() && number <= entry->second;
}

std::optional<Fingerprint> HostWatch::read(const Watch& watch) {
    if (!watch.may_vanish && !buffers_may_vanish_) {
        Fingerprint print;
        print.add_bytes(watch.address, watch.range.length);
        return print;
    }
    const std::optional<Fingerprint> print = fingerprint_safely(watch.address, watch.range.length);
    if (!print) {
        spool_.gap("unwatched", "host memory that pending work reads was unmapped or could not be "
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
    if (const char* reason = why_unwatched(place, callbacks_due_ > 0)) {
        spool_.gap("unwatched", reason);
        return;
    }
    std::vector<Watch> pieces{{place.range,
                               place.host_address,
                               place.may_vanish,
                               reader,
                               reader.number,
                               reader.number,
                               {}}};
    for (const PendingWrite& write : pending_writes_) {
        if (write.range.overlaps(place.range)) {
            pieces = without(pieces, write.range);
            spool_.gap("unwatched", "host memory that queued work has written is not watched for "
                                    "direct stores until the host explicitly waits for that work");
        }
    }
    for (const Watch& piece : pieces) {
        add(piece);
    }
}

void HostWatch::add(Watch watch) {
    for (Watch& known : watches_) {
        if (known.range == watch.range && known.reader.queue == watch.reader.queue) {
            known.reader.number = std::max(known.reader.number, watch.reader.number);
            known.first_reader = std::min(known.first_reader, watch.first_reader);
            return;
        }
    }
    if (watches_.size() >= kMaxTrackedRanges) {
        spool_.gap("unwatched",
                   "pending work read too many ranges of host memory to watch them all");
    } else if (const std::optional<Fingerprint> print = read(watch)) {
        watch.print = *print;
        watches_.push_back(watch);
    }
}

std::vector<HostWatch::Watch> HostWatch::without(const std::vector<Watch>& watches,
                                                 const Range& hole) {
    std::vector<Watch> remaining;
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
        const std::vector<Watch> pieces = without({hit, watches_.end()}, hole);
        watches_.erase(hit, watches_.end());
        for (const Watch& piece : pieces) {
            add(piece);
        }
    }
}

template <class Selector> HostStores HostWatch::compare(Selector selected, EventNumber now) {
    HostStores stores{{}, now};
    erase_if(watches_, [&](Watch& watch) {
        if (!selected(watch)) {
            return false;
        }
        const std::optional<Fingerprint> print = read(watch);
        if (print == watch.print) {
            watch.unchanged_at = now;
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
        return Submission{watch.reader.queue, watch.first_reader}.covered_by(clock);
    };
    return compare(covered, now);
}

HostStores HostWatch::compare_buffers(EventNumber now) {
    return compare([](const Watch& watch) { return watch.range.allocation != kOrdinaryMemory; },
                   now);
}

void HostWatch::retire(const Clock& clock) {
    erase_if(watches_, [&](const Watch& watch) { return watch.reader.covered_by(clock); });
    erase_if(pending_writes_,
             [&](const PendingWrite& write) { return write.writer.covered_by(clock); });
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
    callbacks_due_ = 0;
}

} // namespace hazard
