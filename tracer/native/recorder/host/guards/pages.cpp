#include "recorder/host/guards/pages.h"

#include <sched.h>
#include <sys/mman.h>

namespace hazard::guards {
namespace {

constexpr std::size_t kMaxGuards = 256;
constexpr int kOpen = PROT_READ | PROT_WRITE;

// A signal handler uses all this, so nothing here allocates.
struct {
    Guard guards[kMaxGuards];
    std::size_t count = 0;

    Guard* begin() { return guards; }
    Guard* end() { return guards + count; }
} table;
int pauses = 0;
std::uint64_t changes = 0;
std::atomic_flag busy = ATOMIC_FLAG_INIT;
thread_local int own_pauses = 0;
thread_local bool is_resumed = false;
thread_local bool holds_table = false;

// A handler that interrupts the table's holder on its own thread goes ahead without the lock.
class TableLock {
  public:
    TableLock() : is_nested_(holds_table) {
        while (!is_nested_ && busy.test_and_set(std::memory_order_acquire)) {
            sched_yield();
        }
        holds_table = true;
    }
    ~TableLock() {
        if (!is_nested_) {
            holds_table = false;
            busy.clear(std::memory_order_release);
        }
        errno = saved_errno_;
    }

  private:
    bool is_nested_;
    int saved_errno_ = errno;
};

void protect(Bytes pages, int protection) {
    mprotect(reinterpret_cast<void*>(pages.start), pages.end - pages.start, protection);
}

Bytes page_of(Word address) {
    const auto size = static_cast<Word>(getpagesize());
    return {address / size * size, address / size * size + size};
}

// The stricter guards go last, since two can share a page.
void protect_within(Bytes bounds) {
    for (const bool strict : {false, true}) {
        for (const Guard& guard : table) {
            const Bytes part{std::max(bounds.start, guard.pages.start),
                             std::min(bounds.end, guard.pages.end)};
            if (guard.forbids_reads == strict && part.start < part.end) {
                protect(part, strict ? PROT_NONE : PROT_READ);
            }
        }
    }
}

void open_all() {
    for (const Guard& guard : table) {
        protect(guard.pages, kOpen);
        ++changes;
    }
}

template <class Predicate> void remove_if(Predicate doomed) {
    const TableLock lock;
    table.count = static_cast<std::size_t>(std::remove_if(table.begin(), table.end(), doomed) -
                                           table.begin());
}

// Which bytes were read can tell a token, so the access is recorded as a bound: the widest range
// around it that conflicts with the same work as it does.
Access bound_of(const Touch& touch, const Guard& hit) {
    Access access{hit.place, touch.is_write ? Mode::Write : Mode::Read, false};
    if (hit.stride != 0) {
        access.width = hit.width;
        access.stride = hit.stride;
        return access;
    }
    const Word address = std::max(touch.bytes.start, hit.bytes.start);
    Bytes bound = hit.bytes;
    for (const Guard& other : table) {
        if (!touch.is_write && !other.forbids_reads) {
            continue;
        }
        for (const Word edge : {other.bytes.start, other.bytes.end}) {
            bound = edge <= address ? Bytes{std::max(bound.start, edge), bound.end}
                                    : Bytes{bound.start, std::min(bound.end, edge)};
        }
    }
    access.place = hit.place.part(bound.start - hit.bytes.start, bound.end - bound.start);
    return access;
}

} // namespace

bool Guard::forbids(const Touch& touch) const {
    const Word start = std::max(touch.bytes.start, bytes.start);
    const Word end = std::min(touch.bytes.end, bytes.end);
    if (start >= end || !(touch.is_write || forbids_reads)) {
        return false;
    }
    const Word within = stride != 0 ? (start - bytes.start) % stride : 0;
    return stride == 0 || within < width || within + (end - start) > stride;
}

void Pause::begin() {
    const TableLock lock;
    ++own_pauses;
    if (pauses++ == 0) {
        open_all();
    }
}

void Pause::end() {
    const TableLock lock;
    --own_pauses;
    if (--pauses == 0) {
        protect_within({0, ~Word{0}});
    }
}

// Inside an outer call, a backend may have threads of its own at work.
bool Resumption::begin() {
    if (own_pauses != 1 || is_resumed) {
        return false;
    }
    is_resumed = true;
    Pause::end();
    return true;
}

bool Resumption::end_on_this_thread() {
    const bool was_resumed = std::exchange(is_resumed, false);
    if (was_resumed) {
        Pause::begin();
    }
    return was_resumed;
}

bool add(const Guard& guard) {
    const TableLock lock;
    Guard* place = std::find_if(table.begin(), table.end(), [&](const Guard& known) {
        return known.place.range == guard.place.range && known.work.queue == guard.work.queue &&
               known.forbids_reads == guard.forbids_reads && known.width == guard.width &&
               known.stride == guard.stride;
    });
    if (place == std::end(table.guards)) {
        return false;
    }
    table.count += place == table.end();
    *place = guard;
    return true;
}

void retire(const Clock& clock) {
    remove_if([&](const Guard& guard) { return clock.covers(guard.work); });
}

void lift_from_freed(const Accesses& accesses) {
    for (const Access& access : accesses) {
        if (access.mode == Mode::Free) {
            remove_if(
                [&](const Guard& guard) { return guard.place.range.overlaps(access.place.range); });
        }
    }
}

void remove_all() {
    remove_if([](const Guard&) { return true; });
}

void restart_in_child() {
    busy.clear();
    pauses = own_pauses;
    open_all();
    table.count = 0;
}

PageState state_of_page(Word address) {
    const TableLock lock;
    const auto holds = [&](const Guard& guard) { return guard.pages.holds(address); };
    return {std::any_of(table.begin(), table.end(), holds), changes};
}

bool is_forbidden(const Touch& touch) {
    const TableLock lock;
    return std::any_of(table.begin(), table.end(),
                       [&](const Guard& guard) { return guard.forbids(touch); });
}

// Bytes that have been read are still guarded against stores.
std::optional<Access> allow(const Touch& touch) {
    const TableLock lock;
    const auto forbids = [&](const Guard& guard) { return guard.forbids(touch); };
    const Guard* first = std::find_if(table.begin(), table.end(), forbids);
    if (first == table.end()) {
        return std::nullopt;
    }
    const Access access = bound_of(touch, *first);
    const auto is_spent = [&](const Guard& guard) {
        return forbids(guard) && guard.place.range.overlaps(access.place.range);
    };
    if (touch.is_write) {
        remove_if(is_spent);
    } else {
        for (Guard& guard : table) {
            guard.forbids_reads &= !is_spent(guard);
        }
    }
    return access;
}

void open_page(Word address) {
    const TableLock lock;
    protect(page_of(address), kOpen);
}

void close_page(Word address) {
    const TableLock lock;
    if (pauses == 0) {
        protect_within(page_of(address));
    }
}

} // namespace hazard::guards
