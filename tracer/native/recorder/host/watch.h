// Notices the host's own stores to bytes that pending work reads, by their changed fingerprint.
//
// Fingerprints never leave the process, and a store is reported as the whole watched range:
// which bytes changed would say something about the data.
#pragma once

#include <optional>
#include <set>

#include "recorder/core/pending.h"
#include "recorder/core/queues.h"
#include "recorder/host/due_callbacks.h"
#include "recorder/host/guards/pages.h"
#include "recorder/stacks/stacks.h"
#include "recorder/support/safe_copy.h"

namespace hazard {

// Host memory that one queue's pending work reads.
struct Watch {
    Place place;
    Submission work; // The newest of the queue's operations that read it.
    EventNumber first_reader;
    EventNumber unchanged_at;
    Fingerprint print = {};
    const SavedStack* writer = nullptr; // Of the first store since `work`, if a guard caught it.

    Submission first_work() const { return {work.queue, first_reader}; }
};

struct HostStores {
    struct Writer {
        const SavedStack* stack; // Null if it is not known.
        Accesses accesses;
    };

    void add(const Watch& changed) {
        auto writer = std::find_if(writers.begin(), writers.end(),
                                   [&](const Writer& one) { return one.stack == changed.writer; });
        if (writer == writers.end()) {
            writer = writers.insert(writer, {changed.writer, {}});
        }
        writer->accesses.push_back({{changed.place.range}, Mode::Write, false});
        unchanged_at = std::min(unchanged_at, changed.unchanged_at);
    }

    std::vector<Writer> writers;
    EventNumber unchanged_at = 0; // The stores came after this event.
};

class HostWatch {
  public:
    explicit HostWatch(Spool& spool) : spool_(spool) {}

    // From now on any buffer may vanish under a watch: ggml's frees go unseen, or a runtime is
    // being reset or shut down.
    void distrust_buffers() {
        buffers_may_vanish_ = true;
        if (guards::only_finds_stacks()) {
            guards::give_up();
        }
    }

    // Call it after the last comparison at exit. Memory that cannot be read from now on has been
    // unmapped by the runtime's own exit handlers, which is no gap.
    void expect_unmapping() { is_exiting_ = true; }

    // Starts watching the host bytes that an operation reads.
    void begin(Submission work, const Accesses& accesses) {
        for (const Access& access : accesses) {
            if (writes_host_memory(access)) {
                note_write(work, access.place.range);
            }
        }
        for (const Access& access : accesses) {
            if (access.mode == Mode::Read && access.place.host_address != nullptr) {
                watch_read(work, access.place);
            }
        }
    }

    // Compares the selected watches, and ends those that changed. `now` is the newest event.
    template <class Selector> HostStores compare(Selector selected, EventNumber now) {
        HostStores stores;
        stores.unchanged_at = now;
        watches_.erase_if([&](Watch& watch) {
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
                stores.add(watch);
            }
            return true;
        });
        return stores;
    }

    // Names the code that is about to store to these bytes, for the case that they then change.
    void note_writer(guards::Bytes stored, const SavedStack& stack) {
        if (stack.empty() || (writers_.size() == kMaxWriters && writers_.count(stack) == 0)) {
            return;
        }
        for (Watch& watch : watches_) {
            const Word start = to_word(watch.place.host_address);
            if (watch.writer == nullptr &&
                guards::overlap(stored, {start, start + watch.place.range.length})) {
                watch.writer = &*writers_.insert(stack).first;
            }
        }
    }

    // Stops watching bytes that a recorded operation is about to write or free.
    void exclude_written(const Accesses& accesses) {
        for (const Access& access : accesses) {
            if (watches_.empty() || !writes_host_memory(access)) {
                continue;
            }
            Watches pieces;
            watches_.erase_if(
                [&](const Watch& watch) { return cut(watch, access.place.range, pieces); });
            for (const Watch& piece : pieces) {
                add(piece);
            }
        }
    }

    // The same for a kernel. One that only may write these bytes hides the host's stores to them.
    void exclude_written_by_kernel(const Accesses& accesses) {
        for (const Access& access : accesses) {
            if (!access.exact && writes_host_memory(access) && !guards::watches_reads &&
                is_watched(access.place.range)) {
                spool_.gap(gaps::kUnwatched,
                           "pinned memory that pending work reads is not watched for direct stores "
                           "once a kernel may write there; --watch-reads watches it");
            }
        }
        exclude_written(accesses);
    }

    // Stops watching for operations that the host has waited for.
    void retire(const Clock& clock) {
        watches_.retire(clock);
        writes_.retire(clock);
    }

    bool is_empty() const { return watches_.empty(); }
    bool involves(QueueId queue) const {
        return watches_.involves(queue) || writes_.involves(queue);
    }

    // Whether work that the host has not waited for writes to these bytes of host memory.
    bool is_being_written(const Range& range) const {
        return std::any_of(writes_.begin(), writes_.end(),
                           [&](const PendingWrite& write) { return write.range.overlaps(range); });
    }

    // What has changed behind it while it ran is taken for its own doing.
    void finish_callback(Submission callback) {
        for (Watch& watch : watches_) {
            if (callbacks.is_ahead_of(callback, watch.first_work())) {
                watch.print = read(watch).value_or(watch.print);
            }
        }
        callbacks.remove(callback);
    }

    void forget_all() {
        watches_.clear();
        writes_.clear();
        callbacks = {};
    }

    DueCallbacks callbacks;

  private:
    using Watches = SmallVector<Watch, 2>;

    struct PendingWrite {
        Range range;
        Submission work;
    };

    static constexpr std::size_t kMaxTrackedRanges = 4096;
    static constexpr std::size_t kMaxWriters = 1024;
    static constexpr std::size_t kChunkSize = 256 * Fingerprint::kBlockSize;

    static bool writes_host_memory(const Access& access) {
        return access.mode != Mode::Read && access.place.host_address != nullptr;
    }

    bool is_watched(const Range& range) const {
        return std::any_of(watches_.begin(), watches_.end(),
                           [&](const Watch& watch) { return watch.place.range.overlaps(range); });
    }

    // If the hole overlaps the watch, adds what is left of that to `pieces`, and returns true.
    static bool cut(const Watch& watch, const Range& hole, Watches& pieces) {
        const Range& range = watch.place.range;
        const auto keep = [&](std::uint64_t start, std::uint64_t end) {
            if (start < end) {
                pieces.push_back(watch).place = watch.place.part(start - range.offset, end - start);
            }
        };
        if (!range.overlaps(hole)) {
            return false;
        }
        keep(range.offset, hole.offset);
        keep(hole.end(), range.end());
        return true;
    }

    // A runtime's own allocation goes all at once, so for a large one a single byte is proof
    // enough.
    bool is_safe_to_read(const Place& place) const {
        const bool is_runtimes_own = place.is_pinned && !place.can_be_freed;
        char first = 0;
        return !buffers_may_vanish_ &&
               (!place.may_vanish || (is_runtimes_own && place.range.length > kChunkSize &&
                                      copy_safely(&first, place.host_address, 1)));
    }

    // A watch can go from one way of reading to the other, so both take the same chunks.
    std::optional<Fingerprint> read(const Watch& watch) {
        static char chunk[kChunkSize];
        const bool is_safe = is_safe_to_read(watch.place);
        Fingerprint print;
        for (std::size_t done = 0; done < watch.place.range.length; done += kChunkSize) {
            const char* bytes = watch.place.host_address + done;
            const std::size_t size = std::min(kChunkSize, watch.place.range.length - done);
            if (!is_safe && !copy_safely(chunk, bytes, size)) {
                if (!is_exiting_) {
                    spool_.gap(gaps::kStores,
                               "host memory that pending work reads was unmapped or could not be "
                               "read, so it was not watched for direct stores");
                }
                return std::nullopt;
            }
            print.add_bytes(is_safe ? bytes : chunk, size);
        }
        return print;
    }

    void note_write(Submission writer, const Range& range) {
        // When the list is full, an entry grows instead: watching less is safe, watching more is
        // not.
        const bool full = writes_.size() >= kMaxTrackedRanges;
        for (PendingWrite& write : writes_) {
            const bool related =
                write.work.queue == writer.queue && write.range.allocation == range.allocation;
            if (related && (full || write.range == range)) {
                const std::uint64_t start = std::min(write.range.offset, range.offset);
                const std::uint64_t end = std::max(write.range.end(), range.end());
                write = {{range.allocation, start, end - start}, writer};
                return;
            }
        }
        writes_.push_back({range, writer});
    }

    void watch_read(Submission reader, const Place& place) {
        if (place.is_weights) {
            spool_.gap(gaps::kUnwatched,
                       "weights in host memory are not watched for direct stores");
            return;
        }
        if (place.is_write_combined) {
            if (!guards::watches_reads) {
                spool_.gap(gaps::kStores,
                           "write-combined memory is too slow to read, so it is watched "
                           "for direct stores only with --watch-reads");
            }
            return;
        }
        Watches pieces{{place, reader, reader.number, reader.number}};
        for (const PendingWrite& write : writes_) {
            if (write.range.overlaps(place.range)) {
                for (const Watch& piece : std::exchange(pieces, {})) {
                    if (!cut(piece, write.range, pieces)) {
                        pieces.push_back(piece);
                    }
                }
                spool_.gap(gaps::kUnwatched,
                           "host memory that queued work has written is not watched for direct "
                           "stores until the host explicitly waits for that work");
            }
        }
        for (const Watch& piece : pieces) {
            add(piece);
        }
    }

    void add(Watch watch) {
        const EventNumber alike_from = callbacks.last_change(watch.work.queue);
        for (Watch& known : watches_) {
            if (known.place.range == watch.place.range && known.work.queue == watch.work.queue &&
                std::min(known.first_reader, watch.first_reader) >= alike_from) {
                known.work.number = std::max(known.work.number, watch.work.number);
                known.first_reader = std::min(known.first_reader, watch.first_reader);
                known.writer = nullptr;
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

    // For a watch that has changed. A callback that has not started may yet wait for just this
    // store.
    bool may_be_callbacks_doing(const Watch& watch) {
        const DueCallbacks::Ahead ahead = callbacks.ahead_of(watch.first_work());
        if (ahead == DueCallbacks::Ahead::Pending) {
            spool_.gap(gaps::kCallback,
                       "the host stored into memory that work behind a pending host "
                       "callback reads, which is a race unless the callback waits for the store");
        }
        return ahead != DueCallbacks::Ahead::None;
    }

    Spool& spool_;
    PendingList<Watch> watches_;
    PendingList<PendingWrite> writes_;
    std::set<SavedStack> writers_;
    bool buffers_may_vanish_ = false;
    bool is_exiting_ = false;
};

} // namespace hazard
