// Which of an operation's bytes are guarded.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "generated/backend_rules.h"
#include "recorder/core/queues.h"
#include "recorder/host/guards/pages.h"

namespace hazard::guards {

inline const char* address_of(const Place& place) {
    return place.host_address != nullptr ? place.host_address : place.managed_address;
}

inline bool is_of_a_backend(const Place& place) {
    return (place.is_pinned && !place.can_be_freed) || place.managed_address != nullptr;
}

// A system call on a protected page fails, so none may hold anything but buffers: no lock, no stack
// and no part of the heap. A runtime's allocations share pages only with each other, and a
// backend's that starts a page has all of its last one, too.
inline Bytes pages_for(const Place& place, Bytes bytes, const TrackedBuffer& buffer) {
    const auto size = static_cast<Word>(getpagesize());
    const auto down = [size](Word address) { return address / size * size; };
    const auto up = [&](Word address) { return down(address + size - 1); };
    const Word base = to_word(buffer.base);
    const bool has_whole_pages =
        is_of_a_backend(place) && (buffer.is_from_runtime || base % size == 0);
    const Bytes limits = has_whole_pages ? Bytes{down(base), up(base + buffer.size)}
                                         : Bytes{up(base), down(base + buffer.size)};
    return {std::max(down(bytes.start), limits.start), std::min(up(bytes.end), limits.end)};
}

// Lifting a guard makes its pages writable, and the program's own may have been mapped read-only.
// Asking needs Linux 5.14. Before that, such memory is guarded only where it is surely written.
inline bool is_writable(const Access& access, Bytes pages) {
    return (access.mode == Mode::Write && access.exact) || is_of_a_backend(access.place) ||
           madvise(reinterpret_cast<void*>(pages.start), pages.end - pages.start,
                   kPopulateForWriting) == 0;
}

// ROCm's driver follows the process's own mapping of pinned and managed pages. When they are
// protected it stops the GPU's queues, and cannot take the pages back to go on.
inline bool driver_needs_pages(const Queue& queue) {
    static const bool is_simulated = std::getenv("HAZARD_TRACE_SIMULATE") != nullptr;
    return !is_simulated && (queue.backend == "hip" || queue.backend == "ROCm");
}

inline bool is_worth_guarding(const Access& access, bool host_side_is_done) {
    const Place& place = access.place;
    if (place.is_weights || access.mode == Mode::Free) {
        return false;
    }
    const bool is_in_use = place.host_address != nullptr && !host_side_is_done;
    return place.managed_address != nullptr ||
           (is_in_use && (access.mode == Mode::Write || place.is_pinned));
}

enum class Outcome { Guarded, Partly, NoRoom };

inline Outcome guard(Submission work, const Access& access, const BufferTable& buffers) {
    const Place& place = access.place;
    const TrackedBuffer* buffer = buffers.holder_of(address_of(place));
    if (buffer == nullptr || (place.can_be_freed && !place.is_pinned) || access.row_list != 0) {
        return Outcome::Partly;
    }
    const Bytes bytes{to_word(address_of(place)), to_word(address_of(place)) + place.range.length};
    const Bytes pages = pages_for(place, bytes, *buffer);
    if (pages.start >= pages.end || !is_writable(access, pages)) {
        return Outcome::Partly;
    }
    if (!add(
            {place, bytes, pages, work, access.mode == Mode::Write, access.width, access.stride})) {
        return Outcome::NoRoom;
    }
    const bool is_whole = pages.holds(bytes.start) && pages.holds(bytes.end - 1);
    return is_whole ? Outcome::Guarded : Outcome::Partly;
}

// A program can use a real driver beside the simulated one, which is ggml's or else a runtime's.
inline bool is_simulated(const Queue& queue) {
    static const char* const layer = std::getenv("HAZARD_TRACE_STORE_STACKS");
    static const bool is_ggml = layer != nullptr && std::strcmp(layer, "ggml") == 0;
    return layer != nullptr && (queue.kind == QueueKind::Backend) == is_ggml;
}

// Only the pages that the simulation has mapped itself, and only where HostWatch looks for stores.
inline void place_for_stacks(const Queue& queue, EventNumber work, const Accesses& accesses,
                             const BufferTable& buffers) {
    for (const Access& access : accesses) {
        const Place& place = access.place;
        if (access.mode == Mode::Read && place.host_address != nullptr && is_of_a_backend(place) &&
            !place.is_weights && !place.is_write_combined && is_simulated(queue)) {
            guard({queue.id, work}, access, buffers);
        }
    }
}

// Managed memory is ordered as a device's is, so it is in use even when the host's side is done.
inline void place(const Queue& queue, EventNumber work, const Accesses& accesses,
                  bool host_side_is_done, const BufferTable& buffers, Spool& spool) {
    for (const Access& access : accesses) {
        if (!is_worth_guarding(access, host_side_is_done)) {
            continue;
        }
        if (driver_needs_pages(queue)) {
            spool.gap(gaps::kUnguarded,
                      "--watch-reads guards nothing on an AMD GPU, whose driver needs the pages; "
                      "use it with --simulate hip");
            continue;
        }
        if (rules_of(queue.backend).remote) {
            spool.gap(
                gaps::kUnguarded,
                "--watch-reads guards nothing that RPC transfers, because a system call writes it");
            continue;
        }
        const Outcome outcome = guard({queue.id, work}, access, buffers);
        if (outcome == Outcome::NoRoom) {
            spool.gap(
                gaps::kUnguarded,
                "--watch-reads guards up to 256 ranges at a time, and pending work used more");
        } else if (outcome == Outcome::Partly) {
            spool.gap(gaps::kUnwatched, "--watch-reads does not guard all the host memory that "
                                        "queued work uses, only whole pages of a buffer");
        }
    }
}

} // namespace hazard::guards
