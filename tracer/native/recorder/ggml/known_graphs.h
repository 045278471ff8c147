// Recognises a graph that has been launched before, so that its accesses need not be built again.
//
// Graphs are rebuilt and edited in place, so no address proves anything. A graph is known only if
// every byte of every tensor struct that its accesses were made from is as it was, and so is every
// buffer. Reading those bytes is the whole cost of a launch, which only a backend's replay of a
// captured graph is spared: see GgmlCallScope.
#pragma once

#include <memory>
#include <unordered_map>

#include "common/operators.h"
#include "recorder/core/buffers.h"
#include "recorder/ggml/rows.h"

namespace hazard {

// All that the recorder needs of a graph's accesses. It points into no tensor.
struct GraphFootprint {
    PackedFootprint packed;
    Accesses on_host; // Without names.
    RangeSet written;
    GraphIndexing indexing;
    std::vector<ggml::Buffer*> buffers;
    std::uint64_t buffers_revision; // Of the buffer table that it holds for.
};

struct TensorHash {
    std::size_t operator()(const void* tensor) const { return Fingerprint::mix(to_word(tensor)); }
};

using TensorSet = FlatMap<const ggml::Tensor*, bool, TensorHash>;

// A graph's nodes, as they are now.
struct NodeList {
    NodeList(const ggml::Api& api, ggml::Graph* graph);

    const ggml::Tensor* const* begin() const { return nodes; }
    const ggml::Tensor* const* end() const { return nodes + count; }
    std::size_t expected_tensors() const { return count + count / 2; }

    const ggml::Tensor* const* nodes;
    std::size_t count;
    Fingerprint print;
};

class KnownGraphs {
  public:
    KnownGraphs(const BufferTable& buffers, ggml::Operators& operators)
        : buffers_(buffers), operators_(operators) {}

    // Null if the graph, or the buffer table, has changed.
    std::shared_ptr<GraphFootprint> find(const NodeList& nodes);
    void add(const NodeList& nodes, std::shared_ptr<GraphFootprint> footprint);

  private:
    struct KnownGraph {
        std::vector<const ggml::Tensor*> operands; // What the nodes point to, other than nodes.
        std::vector<const ggml::Tensor*> roots;    // What the operands are views of.
        Fingerprint operands_print;
        Fingerprint roots_print;
        std::shared_ptr<GraphFootprint> footprint;
    };

    void clear_if_outdated();

    const BufferTable& buffers_;
    ggml::Operators& operators_;
    std::unordered_map<Fingerprint, KnownGraph, Fingerprint::Hash> entries_;
    std::uint64_t buffers_revision_ = 0;
    std::size_t bytes_held_ = 0;
};

} // namespace hazard
