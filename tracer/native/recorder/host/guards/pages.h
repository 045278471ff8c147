// The pages of host memory under pending work are protected while the program's own code runs, so
// that its first access to those bytes faults.
//
// With --watch-reads, the fault is recorded as an access. Otherwise, in a simulation, it only gives
// a stack to a store that HostWatch notices anyway, so there any guard may be given up.
//
// A driver's threads count as the host, and NVIDIA's may move managed pages whose protection
// changes. After an implied wait, such as cudaFree, a page can stay protected until the next
// explicit one.
#pragma once

#include <optional>

#include "common/symbols.h"
#include "recorder/core/clock.h"
#include "recorder/core/footprints.h"

namespace hazard::guards {

// Both are set before main, and never changed.
inline bool enabled = false;
inline bool watches_reads = false;

inline bool only_finds_stacks() {
    return enabled && !watches_reads;
}

using Bytes = AddressRange;

constexpr Bytes kAllBytes{0, ~Word{0}};

inline bool overlap(Bytes one, Bytes other) {
    return std::max(one.start, other.start) < std::min(one.end, other.end);
}

// One instruction's access.
struct Touch {
    Bytes bytes;
    bool is_write;
};

struct Guard {
    Place place;
    Bytes bytes; // Those of the place.
    Bytes pages;
    Submission work;
    bool forbids_reads; // The work writes these bytes.
    // With a stride, it has only the first `width` bytes of each.
    Word width;
    Word stride;
    bool has_been_protected = false;

    bool forbids(const Touch& touch) const;
};

// While one exists on any thread, no access counts. Backends and the recorder run inside one. With
// --watch-reads it opens all pages at once, and otherwise only when one faults.
class Pause {
  public:
    Pause() {
        if (enabled) {
            begin();
        }
    }
    ~Pause() {
        if (enabled) {
            end();
        }
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

  private:
    friend class Resumption;

    static void begin();
    static void end();
};

// Interrupts this thread's pause while it is blocked in a runtime, so that the other threads are
// watched meanwhile. It ends early if the runtime touches a protected page on this thread.
class Resumption {
  public:
    Resumption() : is_own_(enabled && begin()) {}
    ~Resumption() {
        if (is_own_) {
            end_on_this_thread();
        }
    }
    Resumption(const Resumption&) = delete;
    Resumption& operator=(const Resumption&) = delete;

    // Returns whether there was one.
    static bool end_on_this_thread();

  private:
    static bool begin();

    bool is_own_;
};

// Keeps the pages of these bytes open for a system call, which would fail instead of faulting.
class KernelWrite {
  public:
    explicit KernelWrite(Bytes bytes);
    ~KernelWrite();
    KernelWrite(const KernelWrite&) = delete;
    KernelWrite& operator=(const KernelWrite&) = delete;

  private:
    Bytes bytes_;
    Bytes* entry_;
};

// These four need a pause. The first returns false if there is no room for the guard.
bool add(const Guard& guard);
void retire(const Clock& clock);
// For an operation that is about to run: from what it frees, or leaves without a watch.
void lift_for(const Accesses& accesses);
void remove_all();

// Removes all guards, and refuses any more.
void give_up();

void restart_in_child();

struct PageState {
    bool is_guarded;
    std::uint64_t changes; // How often protection has been lifted so far.
};

PageState state_of_page(Word address);
bool is_forbidden(const Touch& touch);

// Needs a pause. Lets the touch go ahead from now on, and returns the access to record for it, if
// it was still forbidden.
std::optional<Access> allow(const Touch& touch);

// Opens all pages if any thread is in a pause, and returns whether one is.
bool open_if_paused();

// For one instruction that only shares a page with guarded bytes. Returns whether to close the page
// right after it. If not, it stays open until the next pause ends.
bool open_page(Word address);
void close_page(Word address);

} // namespace hazard::guards
