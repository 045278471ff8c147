#include "recorder/ggml/rows.h"

#include <algorithm>

#include "recorder/host/watch.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxCopies = 128;
constexpr std::size_t kMaxCopySize = 64 << 20;
constexpr std::size_t kMaxGroups = 512;
constexpr std::size_t kMaxStateTensors = 1 << 16;

template <class Index> class IndexList {
  public:
    IndexList(const char* bytes, std::size_t size) : bytes_(bytes), count_(size / sizeof(Index)) {}

    // Appends nothing if an index is negative, or the list has too little order to be kept short.
    void append_to(Rows& rows, std::uint64_t list) const {
        const std::size_t start = rows.size();
        for (std::size_t position = 0; position < count_;) {
            if (at(position) < 0 || rows.size() - start == kMaxGroups) {
                rows.resize(start);
                return;
            }
            const RowGroups next = progression(position, list);
            if (rows.size() > start && widens(rows.back(), next)) {
                rows.back().size += next.size;
            } else {
                rows.push_back(next);
            }
        }
    }

  private:
    std::int64_t at(std::size_t position) const {
        Index index;
        std::memcpy(&index, bytes_ + position * sizeof(Index), sizeof(Index));
        return index;
    }

    std::uint64_t step_to(std::size_t position) const {
        return static_cast<std::uint64_t>(at(position)) -
               static_cast<std::uint64_t>(at(position - 1));
    }

    // Takes the evenly rising indices from `position` on.
    RowGroups progression(std::size_t& position, std::uint64_t list) const {
        const auto first = static_cast<std::uint64_t>(at(position++));
        const bool rises = position < count_ && at(position) > at(position - 1);
        const std::uint64_t step = rises ? step_to(position) : 1;
        std::uint64_t count = 1;
        for (; position < count_ && at(position) >= 0 && step_to(position) == step; ++position) {
            ++count;
        }
        return step == 1 ? RowGroups{list, first, count, 0, 1}
                         : RowGroups{list, first, 1, step, count};
    }

    static bool widens(const RowGroups& groups, const RowGroups& next) {
        return next.first == groups.first + groups.size && next.step == groups.step &&
               next.count == groups.count;
    }

    const char* bytes_;
    std::size_t count_;
};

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

void IndexTable::judge(GraphIndexing& indexing) {
    const std::size_t known = state_.size();
    if (known > kMaxStateTensors) {
        state_.clear();
    }
    state_.insert(indexing.written_state.begin(), indexing.written_state.end());
    state_revision_ += state_.size() != known ? 1 : 0;
    indexing.judged_at = state_revision_;
    for (IndexUse& use : indexing.uses) {
        // Indices that are state themselves can change while the graph runs.
        use.picks_state = !use.tables.empty() && !is_state(use.owner) &&
                          std::all_of(use.tables.begin(), use.tables.end(),
                                      [&](const auto& table) { return is_state(table); });
    }
}

Rows IndexTable::pick_rows(GraphIndexing& indexing) {
    if (indexing.judged_at != state_revision_) {
        judge(indexing);
    }
    Rows rows;
    std::uint64_t list = 0;
    for (const IndexUse& use : indexing.uses) {
        ++list;
        const char* bytes = use.picks_state ? find_indices(use.indices) : nullptr;
        if (bytes != nullptr && use.index_size == sizeof(std::int64_t)) {
            IndexList<std::int64_t>(bytes, use.indices.range.length).append_to(rows, list);
        } else if (bytes != nullptr) {
            IndexList<std::int32_t>(bytes, use.indices.range.length).append_to(rows, list);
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
