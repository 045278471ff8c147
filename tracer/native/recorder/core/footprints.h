// Accesses, and the table that spools each distinct list of them once.
#pragma once

#include <vector>

#include "recorder/spool/spool.h"
#include "recorder/support/flat_map.h"
#include "recorder/support/small_vector.h"

namespace hazard {

// A run of bytes in one allocation.
struct Range {
    BufferId allocation = kOrdinaryMemory;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;

    std::uint64_t end() const { return offset + length; }

    bool overlaps(const Range& other) const {
        return allocation == other.allocation && offset < other.end() && other.offset < end();
    }

    bool operator==(const Range& other) const {
        return allocation == other.allocation && offset == other.offset && length == other.length;
    }
};

// A range, with what the recorder needs in order to watch it.
struct Place {
    Range range;
    const char* host_address = nullptr; // Null unless the host can store to it directly.
    bool may_vanish = true;             // It can be unmapped without a call that is recorded.
    bool is_weights = false;
    bool is_pinned = false;
    bool is_write_combined = false;        // Reading it is too slow to watch it.
    bool can_be_freed = true;              // It may have come from malloc() or mmap().
    const char* managed_address = nullptr; // The host can reach it, but only guards watch it.
};

struct Access {
    Place place;
    Mode mode = Mode::Read;
    bool exact = true; // False: the range is only an upper bound.
    std::string_view tensor = "";
    const char* consumer = nullptr; // For a graph's read: the first operator that uses it.
    std::int8_t operand = -1;
    // With a stride, it touches only the first `width` bytes of each stride of its range.
    std::uint64_t width = 0;
    std::uint64_t stride = 0;
    std::uint16_t row_list = 0; // Which of the event's lists, from 1, picks among those rows.
};

// Whether it stands for some part of the weights, which may depend on the prompt.
inline bool is_widened(const Access& access) {
    return !access.exact && access.place.is_weights;
}

inline bool is_pageable(const Access& access) {
    return access.place.host_address != nullptr && !access.place.is_pinned;
}

using Accesses = SmallVector<Access, 2>;

// Answers in logarithmic time whether any of many ranges overlaps another.
class RangeSet {
  public:
    explicit RangeSet(std::vector<Range> ranges);

    bool overlaps(const Range& range) const;

  private:
    std::vector<Range> ranges_; // In order, and apart.
};

// A list of accesses in its spooled form, for one that is used again and again.
class PackedFootprint {
  public:
    explicit PackedFootprint(const Accesses& accesses);

    const std::string& bytes() const { return bytes_; }
    const Fingerprint& print() const { return print_; }
    std::size_t size() const { return bytes_.size(); }

  private:
    std::string bytes_;
    Fingerprint print_;
};

class FootprintTable {
  public:
    explicit FootprintTable(Spool& spool) : spool_(spool) {}

    FootprintId intern(const Accesses& accesses);
    FootprintId intern(const PackedFootprint& footprint);
    void forget() { known_.clear(); }

  private:
    template <class Pack> FootprintId intern(const Fingerprint& print, Pack pack);

    Spool& spool_;
    FlatMap<Fingerprint, FootprintId, Fingerprint::Hash> known_;
    FootprintId last_id_ = 0;
};

} // namespace hazard
