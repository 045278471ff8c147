// Accesses, and the table that spools each distinct list of them once.
#pragma once

#include <tuple>
#include <vector>

#include "common/arguments.h"
#include "recorder/cuda_hip/kernels/table.h"
#include "recorder/spool/definitions.h"
#include "recorder/support/small_vector.h"

namespace hazard {

// A run of bytes in one allocation.
struct Range {
    BufferId allocation = kPageableMemory;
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
    std::uint64_t mapped_bytes = ~0ULL; // For virtual memory: from here to the end of its mapping.

    // `length` bytes, after the first `skipped`.
    Place part(std::uint64_t skipped, std::uint64_t length) const {
        Place part = *this;
        part.range = {range.allocation, range.offset + skipped, length};
        part.host_address += host_address != nullptr ? skipped : 0;
        return part;
    }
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
    explicit RangeSet(std::vector<Range> ranges) {
        std::sort(ranges.begin(), ranges.end(), starts_before);
        for (const Range& range : ranges) {
            if (!ranges_.empty() && ranges_.back().overlaps(range)) {
                Range& last = ranges_.back();
                last.length = std::max(last.end(), range.end()) - last.offset;
            } else {
                ranges_.push_back(range);
            }
        }
    }

    bool overlaps(const Range& range) const {
        const auto after = std::upper_bound(ranges_.begin(), ranges_.end(), range, starts_before);
        return (after != ranges_.end() && after->overlaps(range)) ||
               (after != ranges_.begin() && std::prev(after)->overlaps(range));
    }

  private:
    static bool starts_before(const Range& one, const Range& other) {
        return std::tie(one.allocation, one.offset) < std::tie(other.allocation, other.offset);
    }

    std::vector<Range> ranges_; // In order, and apart.
};

inline void pack_accesses(std::string& bytes, const Accesses& accesses) {
    for (const Access& access : accesses) {
        const Range& range = access.place.range;
        pack(bytes,
             SpooledAccess{range.allocation, range.offset, range.length, access.mode, access.exact,
                           access.operand, access.width, access.stride, access.row_list,
                           access.tensor, access.consumer != nullptr ? access.consumer : ""});
    }
}

// A list of accesses in its spooled form, for one that is used again and again.
struct PackedFootprint {
    explicit PackedFootprint(const Accesses& accesses) {
        pack_accesses(bytes, accesses);
        print.add_bytes(bytes.data(), bytes.size());
    }

    std::size_t size() const { return bytes.size(); }

    std::string bytes;
    Fingerprint print;
};

// An empty footprint has id 0.
class FootprintTable {
  public:
    explicit FootprintTable(Spool& spool) : known_(spool), kernels_(spool) {}

    FootprintId intern(const Accesses& accesses) {
        const auto describe = [&](std::string& bytes) { pack_accesses(bytes, accesses); };
        return accesses.empty()
                   ? 0
                   : known_.intern(RecordType::Footprint, fingerprint(accesses), describe);
    }

    FootprintId intern(const PackedFootprint& footprint) {
        const auto describe = [&](std::string& bytes) { bytes += footprint.bytes; };
        return footprint.size() == 0
                   ? 0
                   : known_.intern(RecordType::Footprint, footprint.print, describe);
    }

    // The accesses are those of the launch's pointers. It may use variables even if it has none.
    FootprintId intern(const Accesses& accesses, const kernels::Launched& launch,
                       const std::string& device, bool is_graph_step) {
        const LaunchRecord record{intern(*launch.kernel), is_graph_step,    device,
                                  launch.sizes,           launch.arguments, launch.pointers,
                                  launch.unwatched};
        Fingerprint print = fingerprint(accesses);
        print.add(record.kernel, is_graph_step);
        for (const std::string_view text :
             {record.device, record.sizes, record.arguments, record.pointers, record.unwatched}) {
            print.add_bytes(text.data(), text.size());
        }
        return known_.intern(RecordType::Launch, print, [&](std::string& bytes) {
            pack(bytes, record);
            pack_accesses(bytes, accesses);
        });
    }

    void forget() {
        known_.forget();
        kernels_.forget();
    }

  private:
    std::uint32_t intern(const kernels::Description& kernel) {
        Fingerprint print;
        print.add(kernel.number, 0);
        return kernels_.intern(RecordType::Kernel, print, [&](std::string& bytes) {
            pack(bytes, SpooledKernel{kernel.image, kernel.ptx.file, kernel.symbol, kernel.name});
        });
    }

    static Fingerprint fingerprint(const Accesses& accesses) {
        Fingerprint print;
        for (const Access& access : accesses) {
            const Range& range = access.place.range;
            const std::uint64_t manner =
                std::uint64_t{access.row_list} << 24 |
                std::uint64_t{static_cast<std::uint8_t>(access.operand)} << 16 |
                std::uint64_t{access.exact} << 8 | static_cast<std::uint64_t>(access.mode);
            print.add(range.offset, range.length);
            print.add(range.allocation, manner);
            print.add(access.width, access.stride);
            print.add(to_word(access.consumer), access.tensor.size());
            if (!access.tensor.empty()) {
                print.add_bytes(access.tensor.data(), access.tensor.size());
            }
        }
        return print;
    }

    Definitions known_;
    Definitions kernels_;
};

} // namespace hazard
