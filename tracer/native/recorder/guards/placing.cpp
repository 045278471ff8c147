#include "recorder/guards/placing.h"

#include <unistd.h>

#include <algorithm>

namespace hazard::guards {
namespace {

// A system call on a protected page fails, so none may hold anything but buffers: no lock, no stack
// and no part of the heap. Pinned memory that starts a page has all of its last one, too.
Pages pages_for(const Place& place, const TrackedBuffer& buffer) {
    const auto size = static_cast<Word>(getpagesize());
    const auto down = [size](Word address) { return address / size * size; };
    const auto up = [&](Word address) { return down(address + size - 1); };
    const Word start = to_word(place.host_address);
    const Pages around{down(start), up(start + place.range.length)};
    if (place.is_pinned && !place.can_be_freed && to_word(buffer.base) % size == 0) {
        return around;
    }
    return {std::max(around.start, up(to_word(buffer.base))),
            std::min(around.end, down(to_word(buffer.base) + buffer.size))};
}

// Returns whether all of it is guarded.
bool guard(Submission work, const Access& access, const BufferTable& buffers) {
    const Place& place = access.place;
    const TrackedBuffer* buffer = buffers.holder_of(place.host_address);
    if (buffer == nullptr || (place.can_be_freed && !place.is_pinned) || !access.exact ||
        access.stride != 0) {
        return false;
    }
    const Pages pages = pages_for(place, *buffer);
    const Word start = to_word(place.host_address);
    return pages.start < pages.end && add({place, pages, work, access.mode == Mode::Write}) &&
           pages.holds(start) && pages.holds(start + place.range.length - 1);
}

} // namespace

void place(Submission work, const Accesses& accesses, const BufferTable& buffers, Spool& spool) {
    for (const Access& access : accesses) {
        if (access.place.host_address == nullptr || access.place.is_weights) {
            continue;
        }
        // Memory that is only read may have been mapped read-only, unless a backend allocated it.
        if (access.mode == Mode::Read && access.place.is_pinned && !access.place.can_be_freed) {
            guard(work, access, buffers);
        } else if (access.mode == Mode::Write && !guard(work, access, buffers)) {
            spool.gap("unwatched", "--watch-reads does not guard all the host memory that queued "
                                   "work writes, only exact ranges in whole pages of a buffer");
        }
    }
}

void lift_from_freed(const Accesses& accesses) {
    for (const Access& access : accesses) {
        if (access.mode == Mode::Free) {
            remove_overlapping(access.place.range);
        }
    }
}

} // namespace hazard::guards
