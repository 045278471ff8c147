#include "recorder/host/guards/pages.h"

#include <sched.h>
#include <sys/mman.h>

#include "recorder/host/guards/obstacles.h"

namespace hazard::guards {
namespace {

constexpr std::size_t kMaxGuards = 256;
constexpr std::size_t kMaxKernelWrites = 64;
constexpr int kOpen = PROT_READ | PROT_WRITE;
constexpr Bytes kNoBytes{~Word{0}, 0};
// A step takes microseconds, so a stack is worth only so many. Each guard earns a few more.
constexpr int kMaxSteps = 16384;
constexpr int kStepsPerGuard = 8;

// A signal handler uses all this, so nothing here allocates.
struct {
    Guard guards[kMaxGuards];
    std::size_t count = 0;

    Guard* begin() { return guards; }
    Guard* end() { return guards + count; }
} table;
Bytes kernel_writes[kMaxKernelWrites]; // One that ends at 0 is free.
int unlisted_kernel_writes = 0;
Bytes unprotected = kNoBytes;        // Holds every guarded page that may be open.
std::atomic<bool> has_guards{false}; // For a look without the lock.
bool has_new_guard = false;
bool has_given_up = false;
int paused_threads = 0;
int steps_left = kMaxSteps;
std::uint64_t changes = 0;
std::atomic<const void*> table_holder{nullptr};
thread_local int own_pauses = 0;
thread_local bool is_resumed = false;

// A handler that interrupts the table's holder on its own thread goes ahead without the lock.
class TableLock {
  public:
    TableLock() {
        const void* const this_thread = &own_pauses;
        const void* holder = nullptr;
        while (!table_holder.compare_exchange_strong(holder, this_thread) &&
               holder != this_thread) {
            holder = nullptr;
            sched_yield();
        }
        is_nested_ = holder == this_thread;
    }
    ~TableLock() {
        if (!is_nested_) {
            table_holder.store(nullptr, std::memory_order_release);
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

bool is_under_kernel_write(const Guard& guard) {
    return unlisted_kernel_writes > 0 ||
           std::any_of(std::begin(kernel_writes), std::end(kernel_writes),
                       [&](Bytes written) { return overlap(written, guard.pages); });
}

void protect_later(Bytes pages) {
    unprotected = {std::min(unprotected.start, pages.start), std::max(unprotected.end, pages.end)};
}

void open_pages_of(const Guard& guard) {
    if (guard.has_been_protected) {
        protect(guard.pages, kOpen);
    }
    protect_later(guard.pages);
    ++changes;
}

// The stricter guards go last, since two can share a page.
void protect_within(Bytes bounds) {
    for (const bool strict : {false, true}) {
        for (Guard& guard : table) {
            const Bytes part{std::max(bounds.start, guard.pages.start),
                             std::min(bounds.end, guard.pages.end)};
            if (guard.forbids_reads == strict && part.start < part.end &&
                !is_under_kernel_write(guard)) {
                protect(part, strict ? PROT_NONE : PROT_READ);
                guard.has_been_protected = true;
            }
        }
    }
}

void protect_unless_paused() {
    if (paused_threads == 0 && unprotected.start < unprotected.end) {
        protect_within(std::exchange(unprotected, kNoBytes));
    }
}

void open_all() {
    std::for_each(table.begin(), table.end(), open_pages_of);
}

template <class Predicate> void remove_if(Predicate doomed) {
    const TableLock lock;
    for (const Guard& guard : table) {
        if (!watches_reads && doomed(guard)) {
            open_pages_of(guard);
        }
    }
    table.count = static_cast<std::size_t>(std::remove_if(table.begin(), table.end(), doomed) -
                                           table.begin());
    has_guards.store(table.count > 0, std::memory_order_relaxed);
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
    if (own_pauses++ == 0) {
        const TableLock lock;
        if (paused_threads++ == 0 && watches_reads) {
            open_all();
        }
    }
}

void Pause::end() {
    if (--own_pauses == 0) {
        const TableLock lock;
        if (std::exchange(has_new_guard, false) && !watches_reads && table.count > 0 &&
            would_miss_faults()) {
            give_up();
        }
        --paused_threads;
        protect_unless_paused();
    }
}

KernelWrite::KernelWrite(Bytes bytes) : bytes_(bytes) {
    const TableLock lock;
    entry_ = std::find_if(std::begin(kernel_writes), std::end(kernel_writes),
                          [](Bytes entry) { return entry.end == 0; });
    if (entry_ != std::end(kernel_writes)) {
        *entry_ = {bytes.start, std::max(bytes.end, Word{1})};
    } else {
        ++unlisted_kernel_writes;
    }
    for (const Guard& guard : table) {
        if (overlap(guard.pages, bytes)) {
            open_pages_of(guard);
        }
    }
}

KernelWrite::~KernelWrite() {
    const TableLock lock;
    if (entry_ != std::end(kernel_writes)) {
        *entry_ = {};
    } else {
        --unlisted_kernel_writes;
    }
    for (const Guard& guard : table) {
        if (overlap(guard.pages, bytes_)) {
            protect_later(guard.pages);
        }
    }
    protect_unless_paused();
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
    if (has_given_up || place == std::end(table.guards)) {
        return false;
    }
    const bool has_been_protected = place != table.end() && place->has_been_protected;
    table.count += place == table.end();
    *place = guard;
    place->has_been_protected = has_been_protected;
    has_new_guard = true;
    has_guards.store(true, std::memory_order_relaxed);
    protect_later(guard.pages);
    steps_left = std::min(steps_left + kStepsPerGuard, kMaxSteps);
    return true;
}

void retire(const Clock& clock) {
    if (has_guards.load(std::memory_order_relaxed)) {
        remove_if([&](const Guard& guard) { return clock.covers(guard.work); });
    }
}

void lift_for(const Accesses& accesses) {
    if (!has_guards.load(std::memory_order_relaxed)) {
        return;
    }
    for (const Access& access : accesses) {
        const bool ends_watch = access.mode == Mode::Write && access.place.host_address != nullptr;
        if (access.mode == Mode::Free || (ends_watch && !watches_reads)) {
            remove_if(
                [&](const Guard& guard) { return guard.place.range.overlaps(access.place.range); });
        }
    }
}

void remove_all() {
    remove_if([](const Guard&) { return true; });
}

void give_up() {
    const TableLock lock;
    has_given_up = true;
    remove_all();
}

void restart_in_child() {
    table_holder = nullptr;
    paused_threads = own_pauses > 0;
    std::fill(std::begin(kernel_writes), std::end(kernel_writes), Bytes{});
    unlisted_kernel_writes = 0;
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

bool open_if_paused() {
    const TableLock lock;
    if (paused_threads > 0) {
        open_all();
    }
    return paused_threads > 0;
}

bool open_page(Word address) {
    const TableLock lock;
    protect(page_of(address), kOpen);
    protect_later(page_of(address));
    steps_left = std::max(steps_left - 1, 0);
    return watches_reads || steps_left > 0;
}

void close_page(Word address) {
    const TableLock lock;
    if (paused_threads == 0) {
        protect_within(page_of(address));
    }
}

} // namespace hazard::guards
