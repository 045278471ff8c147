// Recognises a graph that has been launched before, so that its accesses need not be built again.
//
// Graphs are rebuilt and edited in place, so no address proves anything. A graph is known only if
// every byte of every tensor struct that its accesses were made from is as it was, and so is every
// buffer. Reading those bytes is the whole cost of a launch.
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
};

// A graph's nodes, as they are now.
class NodeList {
  public:
    NodeList(const ggml::Api& api, ggml::Graph* graph);

    const ggml::Tensor* const* begin() const { return nodes_; }
    const ggml::Tensor* const* end() const { return nodes_ + count_; }
    std::size_t size() const { return count_; }
    const Fingerprint& print() const { return print_; }

  private:
    const ggml::Tensor* const* nodes_;
    std::size_t count_;
    Fingerprint print_;
};

class KnownGraphs {
  public:
    KnownGraphs(const BufferTable& buffers, ggml::Operators& operators)
        : buffers_(buffers), operators_(operators) {}

    // Null if the graph, or the buffer table, has changed.
    std::shared_ptr<GraphFootprint> find(const NodeList& nodes);
    void add(const NodeList& nodes, std::shared_ptr<GraphFootprint> footprint);

  private:
    // Tensors that are reached through pointers in others.
    struct Reached {
        std::vector<const ggml::Tensor*> tensors;
        Fingerprint print;

        Fingerprint read() const;
    };

    struct Entry {
        Reached operands; // What the nodes point to, other than nodes.
        Reached roots;    // What those are views of.
        std::shared_ptr<GraphFootprint> footprint;
    };

    void clear_if_outdated();

    const BufferTable& buffers_;
    ggml::Operators& operators_;
    std::unordered_map<Fingerprint, Entry, Fingerprint::Hash> entries_;
    std::uint64_t buffers_revision_ = 0;
    std::size_t bytes_held_ = 0;
};

} // namespace hazard
