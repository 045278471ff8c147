// The rows of caches and state that a graph's indices pick, where those passed through the host.
//
// They change with every token, so they go with the event and the footprint stays the same. Only
// tables that graphs themselves write have their rows recorded: the rows that are read from any
// other table may be the prompt.
#pragma once

#include <set>

#include "recorder/core/footprints.h"
#include "recorder/ggml/progressions.h"

namespace hazard {

using RowGroups = RowGroupsRecord;
using Rows = SmallVector<RowGroups, 4>;

// A tensor, by where it starts.
using TensorPlace = std::pair<BufferId, std::uint64_t>;

// One tensor of indices in a graph, and the tables that it picks from.
struct IndexUse {
    Place indices;
    std::size_t index_size;
    TensorPlace owner; // The tensor that the indices are, or are a view of.
    std::vector<TensorPlace> tables;
    std::size_t checked_accesses = 0; // So many of the graph's do not write the indices.
    bool picks_state = false;
};

// What a graph does with indices. The n-th use is row list n, counted from 1.
struct GraphIndexing {
    std::vector<IndexUse> uses;
    std::vector<TensorPlace> written_state;
    std::uint64_t state_revision = 0; // Of the known state that `picks_state` holds for.
};

// Indices on their way from host memory into a tensor.
struct IndexUpload {
    Range target;
    Place source;
    std::size_t index_size;
};

using IndexUploads = SmallVector<IndexUpload, 1>;

class HostWatch;

// Knows the indices that lie in host memory, and keeps copies of those that were uploaded.
class IndexTable {
  public:
    explicit IndexTable(const HostWatch& watch) : watch_(watch) {}

    // Call as the graph is launched. A list whose indices are not known is left out.
    Rows pick_rows(GraphIndexing& indexing);

    // Call for all work, as it is committed.
    void update(const Accesses& accesses, const IndexUploads& uploads);
    void update(const RangeSet& written);

  private:
    struct Copy {
        Range range;
        std::size_t index_size;
        Progressions indices;
    };

    std::optional<Progressions> read_from_host(const Place& place, std::size_t index_size) const;
    std::optional<Progressions> find_indices(const IndexUse& use) const;
    void decide_what_picks_state(GraphIndexing& indexing);
    void remember(const IndexUpload& upload);
    bool is_state(const TensorPlace& tensor) const { return state_.count(tensor) != 0; }

    const HostWatch& watch_;
    std::vector<Copy> copies_; // Of indices in device memory, oldest first.
    std::set<TensorPlace> state_;
    std::uint64_t state_revision_ = 1;
};

} // namespace hazard
