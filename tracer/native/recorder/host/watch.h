// Notices the host's own stores to bytes that pending work reads, by their changed fingerprint.
//
// Fingerprints never leave the process, and a store is reported as the whole watched range:
// which bytes changed would say something about the data.
#pragma once

#include <optional>
#include <vector>

#include "recorder/core/due_callbacks.h"
#include "recorder/core/footprints.h"
#include "recorder/core/queues.h"

namespace hazard {

struct HostStores {
    Accesses accesses;
    EventNumber unchanged_at = 0; // The stores came after this event.
};

class HostWatch {
  public:
    explicit HostWatch(Spool& spool) : spool_(spool) {}

    // From now on any buffer may vanish under a watch: ggml's frees go unseen, or a runtime is
    // being reset or shut down.
    void distrust_buffers() { buffers_may_vanish_ = true; }

    // The program has had its last look. What cannot be read from now on, the runtime's own exit
    // handlers have unmapped, and that is no gap.
    void expect_unmapping() { is_exiting_ = true; }

    // Starts watching the host bytes that an operation reads.
    void begin(Submission submission, const Accesses& accesses);

    // Each compares some watches, and ends those that changed. `now` is the newest event.
    HostStores compare_all(EventNumber now);
    HostStores compare_touched(const Accesses& accesses, EventNumber now);
    HostStores compare_covered(const Clock& clock, EventNumber now);
    HostStores compare_buffers(EventNumber now);

    // Stops watching bytes that a recorded operation is about to write or free.
    void exclude_written(const Accesses& accesses);

    // Stops watching for operations that the host has waited for.
    void retire(const Clock& clock);

    bool is_empty() const { return watches_.empty(); }
    bool involves(QueueId queue) const;

    // Whether work that the host has not waited for writes to these bytes of host memory.
    bool is_being_written(const Range& range) const;

    // What has changed behind it while it ran is taken for its own doing.
    void finish_callback(Submission callback);

    void forget_all();

    DueCallbacks callbacks;

  private:
    struct Watch {
        Range range;
        const char* address;
        bool may_vanish;
        bool is_runtimes_own;
        Submission reader; // The newest of the queue's operations that read the range.
        EventNumber first_reader;
        EventNumber unchanged_at;
        Fingerprint print;
    };

    using Watches = SmallVector<Watch, 2>;

    struct PendingWrite {
        Range range;
        Submission writer;
    };

    template <class Selector> HostStores compare(Selector selected, EventNumber now);
    bool may_be_callbacks_doing(const Watch& watch);
    bool is_safe_to_read(const Watch& watch) const;
    std::optional<Fingerprint> read(const Watch& watch);
    void note_write(Submission writer, const Range& range);
    void watch_read(Submission reader, const Place& place);
    void add(Watch watch);
    static Watches without(const Watches& watches, const Range& hole);

    Spool& spool_;
    std::vector<Watch> watches_;
    std::vector<PendingWrite> pending_writes_;
    bool buffers_may_vanish_ = false;
    bool is_exiting_ = false;
};

} // namespace hazard
