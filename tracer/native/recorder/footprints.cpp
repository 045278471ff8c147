#include "recorder/footprints.h"

#include "common/arguments.h"

namespace hazard {
namespace {

Fingerprint fingerprint(const Accesses& accesses) {
    Fingerprint print;
    for (const Access& access : accesses) {
        const Range& range = access.place.range;
        print.add(range.offset, range.length);
        print.add(range.allocation, static_cast<std::uint64_t>(access.mode));
        print.add(to_word(access.consumer), static_cast<std::uint64_t>(access.operand));
        print.add(access.exact, access.row_list);
        print.add(access.width, access.stride);
        print.add_bytes(access.tensor.data(), access.tensor.size());
    }
    return print;
}

} // namespace

FootprintId FootprintTable::intern(const Accesses& accesses) {
    if (accesses.empty()) {
        return 0;
    }
    const auto [entry, is_new] = known_.try_emplace(fingerprint(accesses), last_id_ + 1);
    if (!is_new) {
        return entry->second;
    }
    Fields fields;
    fields.number(++last_id_);
    for (const Access& access : accesses) {
        const Range& range = access.place.range;
        fields.number(range.allocation).number(range.offset).number(range.length);
        fields.number(access.mode).number(access.exact).number(access.operand);
        fields.number(access.width).number(access.stride).number(access.row_list);
        fields.text(access.tensor).text(access.consumer != nullptr ? access.consumer : "");
    }
    spool_.append(RecordType::Footprint, fields);
    return last_id_;
}

} // namespace hazard
