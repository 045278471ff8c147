// The memory under pending transfers that the program can release with free() or munmap().
#pragma once

#include "recorder/host/watch.h"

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

  private:
    struct Use {
        Place place;
        Submission transfer;

        const char* start() const { return place.host_address; }
        const char* end() const { return place.host_address + place.range.length; }
    };

    void add(const Use& use);

    Spool& spool_;
    std::vector<Use> uses_;
};

} // namespace hazard
