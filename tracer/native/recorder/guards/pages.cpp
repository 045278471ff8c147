#include "recorder/guards/pages.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace hazard::guards {

bool enabled = false;

namespace {

constexpr std::size_t kMaxGuards = 256;
constexpr int kOpen = PROT_READ | PROT_WRITE;

// A signal handler uses all this, so nothing here allocates.
Guard table[kMaxGuards];
std::size_t count = 0;
int pauses = 0;
std::uint64_t changes = 0;
std::atomic_flag busy = ATOMIC_FLAG_INIT;
thread_local int own_pauses = 0;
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

void protect(Pages pages, int protection) {
    mprotect(reinterpret_cast<void*>(pages.start), pages.end - pages.start, protection);
}

Pages page_of(Word address) {
    const auto size = static_cast<Word>(getpagesize());
    return {address / size * size, address / size * size + size};
}

// The stricter guards go last, since two can share a page.
void protect_within(Pages bounds) {
    for (const bool strict : {false, true}) {
        std::for_each(table, table + count, [&](const Guard& guard) {
            const Pages part{std::max(bounds.start, guard.pages.start),
                             std::min(bounds.end, guard.pages.end)};
            if (guard.forbids_reads == strict && part.start < part.end) {
                protect(part, strict ? PROT_NONE : PROT_READ);
            }
        });
    }
}

void open_all() {
    std::for_each(table, table + count, [](const Guard& guard) { protect(guard.pages, kOpen); });
    changes += count;
}

template <class Predicate> void remove_if(Predicate doomed) {
    const TableLock lock;
    count = static_cast<std::size_t>(std::remove_if(table, table + count, doomed) - table);
}

} // namespace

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

bool add(const Guard& guard) {
    const TableLock lock;
    Guard* place = std::find_if(table, table + count, [&](const Guard& known) {
        return known.place.range == guard.place.range && known.work.queue == guard.work.queue &&
               known.forbids_reads == guard.forbids_reads;
    });
    if (place == table + kMaxGuards) {
        return false;
    }
    count += place == table + count;
    *place = guard;
    return true;
}

void retire(const Clock& clock) {
    remove_if([&](const Guard& guard) { return clock.covers(guard.work); });
}

void remove_overlapping(const Range& range) {
    remove_if([&](const Guard& guard) { return guard.place.range.overlaps(range); });
}

void remove_all() {
    remove_if([](const Guard&) { return true; });
}

void restart_in_child() {
    busy.clear();
    pauses = own_pauses;
    open_all();
    count = 0;
}

Fault classify(Word address, bool is_write) {
    const TableLock lock;
    Fault fault{false, std::nullopt, changes};
    std::for_each(table, table + count, [&](const Guard& guard) {
        fault.is_on_guarded_page = fault.is_on_guarded_page || guard.pages.holds(address);
        if (guard.forbids(address, is_write)) {
            fault.forbidden = guard.place;
        }
    });
    return fault;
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
