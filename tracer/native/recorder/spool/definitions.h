// Gives each distinct stack, footprint or kernel an id, and spools it once in each segment.
#pragma once

#include "recorder/spool/spool.h"
#include "recorder/support/flat_map.h"

namespace hazard {

class Definitions {
  public:
    explicit Definitions(Spool& spool) : spool_(spool) {}

    // For a new fingerprint, `describe` is called to append what it stands for to a string.
    // An id is never given to anything else.
    template <class Describe>
    std::uint32_t intern(RecordType type, const Fingerprint& print, Describe describe) {
        const std::uint32_t id = known_.insert(print, last_id_ + 1);
        if (id > last_id_) {
            record_.clear();
            pack(record_, IdRecord{++last_id_});
            describe(record_);
            spool_.append(type, record_);
        }
        return id;
    }

    void forget() { known_.clear(); }

  private:
    Spool& spool_;
    FlatMap<Fingerprint, std::uint32_t, Fingerprint::Hash> known_;
    std::uint32_t last_id_ = 0;
    std::string record_; // Kept for its room.
};

} // namespace hazard
