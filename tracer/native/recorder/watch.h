// Notices the host's own stores to bytes that pending work reads, by their changed fingerprint.
//
// Fingerprints never leave the process, and a store is reported as the whole watched range:
// which bytes changed would say something about the data.
#pragma once

#include <optional>
#include <vector>

#include "recorder/footprints.h"
#include "recorder/queues.h"

namespace hazard {

// An operation on a queue that the host has not waited for.
struct Submission {
    QueueId queue;
    EventNumber number;

    bool covered_by(const Clock& clock) const;
};

struct HostStores {
    Accesses accesses;
    EventNumber unchanged_at = 0; // The stores came after this event.
};

class HostWatch {
  public:
    explicit HostWatch(Spool& spool) : spool_(spool) {}

    // For a ggml whose frees go unseen: then any buffer may vanish under a watch.
    void distrust_buffers() { buffers_may_vanish_ = true; }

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

    bool involves(QueueId queue) const;

    // Whether work that the host has not waited for writes to these bytes of host memory.
    bool is_being_written(const Range& range) const;

    void expect_callback() { ++callbacks_due_; }
    void finish_callback() { --callbacks_due_; }

    void forget_all();

  private:
    struct Watch {
        Range range;
        const char* address;
        bool may_vanish;
        Submission reader; // The newest of the queue's operations that read the range.
        EventNumber first_reader;
        EventNumber unchanged_at;
        Fingerprint print;
    };

    struct PendingWrite {
        Range range;
        Submission writer;
    };

    template <class Selector> HostStores compare(Selector selected, EventNumber now);
    std::optional<Fingerprint> read(const Watch& watch);
    void note_write(Submission writer, const Range& range);
    void watch_read(Submission reader, const Place& place);
    void add(Watch watch);
    static std::vector<Watch> without(const std::vector<Watch>& watches, const Range& hole);

    Spool& spool_;
    std::vector<Watch> watches_;
    std::vector<PendingWrite> pending_writes_;
    bool buffers_may_vanish_ = false;
    int callbacks_due_ = 0;
};

} // namespace hazard
