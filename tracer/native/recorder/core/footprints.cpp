#include "recorder/core/footprints.h"

#include <tuple>

#include "common/arguments.h"

namespace hazard {
namespace {

Fingerprint fingerprint(const Accesses& accesses) {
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

std::string packed_accesses(const Accesses& accesses) {
    std::string bytes;
    for (const Access& access : accesses) {
        const Range& range = access.place.range;
        pack(bytes,
             SpooledAccess{range.allocation, range.offset, range.length, access.mode, access.exact,
                           access.operand, access.width, access.stride, access.row_list,
                           access.tensor, access.consumer != nullptr ? access.consumer : ""});
    }
    return bytes;
}

bool starts_before(const Range& one, const Range& other) {
    return std::tie(one.allocation, one.offset) < std::tie(other.allocation, other.offset);
}

} // namespace

RangeSet::RangeSet(std::vector<Range> ranges) {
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

bool RangeSet::overlaps(const Range& range) const {
    const auto after = std::upper_bound(ranges_.begin(), ranges_.end(), range, starts_before);
    return (after != ranges_.end() && after->overlaps(range)) ||
           (after != ranges_.begin() && std::prev(after)->overlaps(range));
}

PackedFootprint::PackedFootprint(const Accesses& accesses) : bytes_(packed_accesses(accesses)) {
    print_.add_bytes(bytes_.data(), bytes_.size());
}

template <class Pack> FootprintId FootprintTable::intern(const Fingerprint& print, Pack pack) {
    const FootprintId id = known_.insert(print, last_id_ + 1);
    if (id > last_id_) {
        spool_.append(RecordType::Footprint, packed(IdRecord{++last_id_}).append(pack()));
    }
    return id;
}

FootprintId FootprintTable::intern(const Accesses& accesses) {
    return accesses.empty()
               ? 0
               : intern(fingerprint(accesses), [&] { return packed_accesses(accesses); });
}

FootprintId FootprintTable::intern(const PackedFootprint& footprint) {
    const auto pack = [&]() -> std::string_view { return footprint.bytes(); };
    return footprint.size() == 0 ? 0 : intern(footprint.print(), pack);
}

} // namespace hazard
