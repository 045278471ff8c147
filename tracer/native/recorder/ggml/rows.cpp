#include "recorder/ggml/rows.h"

#include <algorithm>

#include "recorder/host/watch.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxCopies = 128;
constexpr std::size_t kMaxCopySize = 64 << 20;
constexpr std::size_t kMaxGroups = 512;
constexpr std::size_t kMaxStateTensors = 1 << 16;

// Takes the evenly rising indices from `position` on, as rows of `list`.
template <class IndexAt>
RowGroups take_progression(IndexAt at, std::size_t& position, std::size_t end, std::uint64_t list) {
    const std::uint64_t first = at(position++);
    const std::uint64_t step = position < end && at(position) > first ? at(position) - first : 1;
    std::uint64_t count = 1;
    for (; position < end && at(position) == first + count * step; ++position) {
        ++count;
    }
    return step == 1 ? RowGroups{list, first, count, 0, 1} : RowGroups{list, first, 1, step, count};
}

// Appends nothing if an index is negative, or the list has too little order to be kept short.
template <class Index>
void append_list(Rows& rows, std::uint64_t list, const char* bytes, std::size_t size) {
    bool is_negative = false;
    const auto at = [&](std::size_t position) {
        Index index;
        std::memcpy(&index, bytes + position * sizeof(Index), sizeof(Index));
        is_negative |= index < 0;
        return static_cast<std::uint64_t>(index);
    };
    const std::size_t start = rows.size();
    for (std::size_t position = 0; position < size / sizeof(Index);) {
        const RowGroups next = take_progression(at, position, size / sizeof(Index), list);
        if (is_negative || rows.size() - start == kMaxGroups) {
            rows.resize(start);
            return;
        }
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

const char* IndexTable::find_indices(const Place& place) const {
    const Range& wanted = place.range;
    if (place.host_address != nullptr) {
        return watch_.is_being_written(wanted) ? nullptr : place.host_address;
    }
    for (const Copy& copy : copies_) {
        if (copy.range.overlaps(wanted) && copy.range.offset <= wanted.offset &&
            wanted.end() <= copy.range.end()) {
            return copy.bytes.data() + (wanted.offset - copy.range.offset);
        }
    }
    return nullptr;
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
        if (const char* bytes = use.picks_state ? find_indices(use.indices) : nullptr) {
            const auto append = use.index_size == sizeof(std::int64_t) ? append_list<std::int64_t>
                                                                       : append_list<std::int32_t>;
            append(rows, list, bytes, use.indices.range.length);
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
    const char* source = upload.source.host_address;
    if (source == nullptr || upload.target.length > kMaxCopySize ||
        watch_.is_being_written(upload.source.range)) {
        return;
    }
    if (copies_.size() == kMaxCopies) {
        copies_.erase(copies_.begin());
    }
    copies_.push_back({upload.target, {source, source + upload.target.length}});
}

} // namespace hazard
