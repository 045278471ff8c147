// With --watch-reads, the pages of host memory under pending work are protected while the program's
// own code runs, so that its first access to those bytes faults.
#pragma once

#include <optional>

#include "common/arguments.h"
#include "recorder/clock.h"
#include "recorder/footprints.h"

namespace hazard::guards {

// Set before main, and never changed.
extern bool enabled;

struct Pages {
    Word start;
    Word end;

    bool holds(Word address) const { return start <= address && address < end; }
};

struct Guard {
    Place place;
    Pages pages;
    Submission work;
    bool forbids_reads; // The work writes these bytes.

    bool forbids(Word address, bool is_write) const {
        return address - to_word(place.host_address) < place.range.length &&
               (is_write || forbids_reads);
    }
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
    static void begin();
    static void end();
};

// These four need a pause. The first returns false if there are too many guards.
bool add(const Guard& guard);
void retire(const Clock& clock);
void remove_overlapping(const Range& range);
void remove_all();

void restart_in_child();

// What a fault at an address was.
struct Fault {
    bool is_on_guarded_page = false;
    std::optional<Place> forbidden;
    std::uint64_t changes = 0; // How often protection has been lifted so far.
};

Fault classify(Word address, bool is_write);

// For one instruction that only shares a page with guarded bytes.
void open_page(Word address);
void close_page(Word address);

} // namespace hazard::guards
