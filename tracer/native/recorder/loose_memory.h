// The memory under pending transfers that the program can release with free() or munmap().
#pragma once

#include "recorder/watch.h"

namespace hazard {

class LooseMemory {
  public:
    explicit LooseMemory(Spool& spool) : spool_(spool) {}

    void add(Submission transfer, const Accesses& accesses);
    void retire(const Clock& clock);
    bool involves(QueueId queue) const;
    void forget_all();

    // The parts of a block that pending transfers use, as frees. They are forgotten.
    Accesses release(const char* start, std::size_t size);

    // These two run in every free() of the process, so they take no lock.
    static bool is_empty();
    static bool overlaps(const char* start, std::size_t size);

  private:
    struct Use {
        Place place;
        Submission transfer;

        const char* start() const { return place.host_address; }
        const char* end() const { return place.host_address + place.range.length; }
    };

    void add(const Use& use);
    void publish(std::size_t first_changed = 0) const;

    Spool& spool_;
    std::vector<Use> uses_;
};

// Defined with the hooks. False if the program brings an allocator of its own.
bool sees_all_frees();

} // namespace hazard
