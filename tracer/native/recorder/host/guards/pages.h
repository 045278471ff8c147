// With --watch-reads, the pages of host memory under pending work are protected while the program's
// own code runs, so that its first access to those bytes faults.
#pragma once

#include <optional>

#include "common/symbols.h"
#include "recorder/core/clock.h"
#include "recorder/core/footprints.h"

namespace hazard::guards {

// Set before main, and never changed.
inline bool enabled = false;

using Bytes = AddressRange;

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

    bool forbids(const Touch& touch) const;
};

// While one exists on any thread, no page is protected. Backends and the recorder run inside one.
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

// These four need a pause. The first returns false if there are too many guards.
bool add(const Guard& guard);
void retire(const Clock& clock);
void lift_from_freed(const Accesses& accesses);
void remove_all();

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

// For one instruction that only shares a page with guarded bytes.
void open_page(Word address);
void close_page(Word address);

} // namespace hazard::guards
