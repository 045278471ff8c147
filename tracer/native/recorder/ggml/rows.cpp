#include "recorder/ggml/rows.h"

#include <algorithm>

#include "recorder/host/watch.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxCopies = 128;
constexpr std::size_t kMaxGroups = 512;
constexpr std::size_t kMaxStateTensors = 1 << 16;

RowGroups as_rows(const Progression& indices, std::uint64_t list) {
    const auto [first, step, count] = indices;
    return step == 1 ? RowGroups{list, first, count, 0, 1} : RowGroups{list, first, 1, step, count};
}

// Appends nothing if an index is negative, or the list has too little order to be kept short.
void append_list(Rows& rows, std::uint64_t list, const Progressions& progressions) {
    const std::size_t start = rows.size();
    for (const Progression& indices : progressions) {
        if (indices.has_negative_index() || rows.size() - start == kMaxGroups) {
            rows.erase(rows.begin() + start, rows.end());
            return;
        }
        const RowGroups next = as_rows(indices, list);
        RowGroups* last = rows.size() > start ? &rows.back() : nullptr;
        if (last != nullptr && next.first == last->first + last->size && next.step == last->step &&
            next.count == last->count) {
            last->size += next.size;
        } else {
            rows.push_back(next);
        }
    }
}

} // namespace

std::optional<Progressions> IndexTable::read_from_host(const Place& place,
                                                       std::size_t index_size) const {
    if (place.host_address == nullptr || watch_.is_being_written(place.range)) {
        return std::nullopt;
    }
    return read_indices(place.host_address, place.range.length, index_size);
}

std::optional<Progressions> IndexTable::find_indices(const IndexUse& use) const {
    const Range& wanted = use.indices.range;
    const std::size_t size = use.index_size;
    if (use.indices.host_address != nullptr) {
        return read_from_host(use.indices, size);
    }
    for (const Copy& copy : copies_) {
        const std::uint64_t skipped = wanted.offset - copy.range.offset;
        if (copy.range.overlaps(wanted) && copy.range.offset <= wanted.offset &&
            wanted.end() <= copy.range.end() && copy.index_size == size && skipped % size == 0) {
            return part_of(copy.indices, skipped / size, wanted.length / size);
        }
    }
    return std::nullopt;
}

void IndexTable::decide_what_picks_state(GraphIndexing& indexing) {
    const std::size_t known = state_.size();
    if (known > kMaxStateTensors) {
        state_.clear();
    }
    state_.insert(indexing.written_state.begin(), indexing.written_state.end());
    state_revision_ += state_.size() != known ? 1 : 0;
    indexing.state_revision = state_revision_;
    for (IndexUse& use : indexing.uses) {
        // Indices that are state themselves can change while the graph runs.
        use.picks_state = !use.tables.empty() && !is_state(use.owner) &&
                          std::all_of(use.tables.begin(), use.tables.end(),
                                      [&](const auto& table) { return is_state(table); });
    }
}

Rows IndexTable::pick_rows(GraphIndexing& indexing) {
    if (indexing.state_revision != state_revision_) {
        decide_what_picks_state(indexing);
    }
    Rows rows;
    std::uint64_t list = 0;
    for (const IndexUse& use : indexing.uses) {
        ++list;
        if (const auto indices = use.picks_state ? find_indices(use) : std::nullopt) {
            append_list(rows, list, *indices);
        }
    }
    return rows;
}

void IndexTable::update(const Accesses& accesses, const IndexUploads& uploads) {
    if (copies_.empty() && uploads.empty()) {
        return;
    }
    const auto is_overwritten = [&](const Copy& copy) {
        return std::any_of(accesses.begin(), accesses.end(), [&](const Access& access) {
            return access.mode != Mode::Read && access.place.range.overlaps(copy.range);
        });
    };
    copies_.erase(std::remove_if(copies_.begin(), copies_.end(), is_overwritten), copies_.end());
    for (const IndexUpload& upload : uploads) {
        remember(upload);
    }
}

void IndexTable::update(const RangeSet& written) {
    const auto is_overwritten = [&](const Copy& copy) { return written.overlaps(copy.range); };
    copies_.erase(std::remove_if(copies_.begin(), copies_.end(), is_overwritten), copies_.end());
}

void IndexTable::remember(const IndexUpload& upload) {
    std::optional<Progressions> indices =
        read_from_host(upload.source.part(0, upload.target.length), upload.index_size);
    if (!indices) {
        return;
    }
    if (copies_.size() == kMaxCopies) {
        copies_.erase(copies_.begin());
    }
    copies_.push_back({upload.target, upload.index_size, std::move(*indices)});
}

} // namespace hazard
