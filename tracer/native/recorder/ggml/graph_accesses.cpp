// Walks a graph's nodes to find what each reads and writes.
#include "recorder/ggml/accesses.h"
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/views.h"

namespace hazard {
namespace {

using ggml::Tensor;

constexpr std::size_t kMaxRowLists = 1024;

class GraphWalker : AccessBuilder {
  public:
    GraphWalker(Recorder& recorder, Work& work, const NodeList& nodes)
        : AccessBuilder(recorder, work), covered_(nodes.expected_tensors()) {
        work.accesses.clear();
        work.accesses.reserve(2 * nodes.count);
        for (const Tensor* node : nodes) {
            if (recorder.operators.runs(*node)) {
                add_node(*node, recorder.operators.of(*node));
            }
        }
    }

    std::shared_ptr<GraphFootprint> take_footprint() {
        Accesses on_host;
        std::vector<Range> written;
        for (const Access& access : work_.accesses) {
            if (access.place.host_address != nullptr) {
                on_host.push_back(access).tensor = "";
            }
            if (access.mode != Mode::Read) {
                written.push_back(access.place.range);
            }
        }
        std::vector<ggml::Buffer*> buffers;
        for (const UsedBuffer& used : buffers_) {
            buffers.push_back(used.buffer);
        }
        return std::make_shared<GraphFootprint>(GraphFootprint{
            PackedFootprint(work_.accesses), std::move(on_host), RangeSet(std::move(written)),
            std::move(indexing_), std::move(buffers), recorder_.buffers.revision()});
    }

  private:
    void add_node(const Tensor& node, const ggml::Operator& op) {
        for (int operand = 0; operand < ggml::kMaxSources; ++operand) {
            const Tensor* source = node.sources[operand];
            if (source != nullptr && operand != op.destination && !covered_.find(source) &&
                !covered_.find(&source->root())) {
                add_operand(node, op, operand);
            }
        }
        if (op.scatters()) {
            add_table(node, Mode::Write, node, op.indexing);
        } else if (op.writes == ggml::Writes::Part && node.viewed != nullptr) {
            add_bound(node, Mode::Write);
        } else {
            add_whole(node, Mode::Write);
        }
        if (op.destination != ggml::kNoOperand && may_be_state(node)) {
            indexing_.written_state.push_back(start_of_root(node));
        }
    }

    void add_operand(const Tensor& node, const ggml::Operator& op, int operand) {
        const Tensor& source = *node.sources[operand];
        const std::size_t first = work_.accesses.size();
        if (operand == op.indexing.table) {
            add_table(source, Mode::Read, node, op.indexing);
        } else if (op.writes == ggml::Writes::Part && source.data == node.data) {
            add_bound(source, Mode::Read);
        } else {
            add_whole(source, Mode::Read);
        }
        for (std::size_t index = first; index < work_.accesses.size(); ++index) {
            work_.accesses[index].consumer = op.name;
            work_.accesses[index].operand = static_cast<std::int8_t>(operand);
        }
    }

    // Adds the tensor's own bytes, without the gaps between its rows where that can be said.
    void add_whole(const Tensor& tensor, Mode mode) {
        if (tensor.viewed == nullptr) {
            if (add_span(tensor, mode, 0, recorder_.api.byte_count(&tensor)) != nullptr) {
                covered_.insert(&tensor, true);
            }
            return;
        }
        const bool may_be_exact = tensor.elements() > 0 && !is_part_of_weights(tensor);
        const auto shape = may_be_exact ? shape_of(recorder_.api, tensor) : std::nullopt;
        if (!shape) {
            add_bound(tensor, mode);
            return;
        }
        for (const std::uint64_t offset : shape->offsets) {
            Access* access = add_span(tensor, mode, offset, shape->length);
            if (access != nullptr && shape->stride != 0) {
                access->width = shape->width;
                access->stride = shape->stride;
            }
        }
        covered_.insert(&tensor, true);
    }

    // Adds the whole table as an upper bound, and names the list of rows that can narrow it.
    void add_table(const Tensor& table, Mode mode, const Tensor& node, ggml::Indexing indexing) {
        const Tensor* indices = node.sources[indexing.indices];
        Access* access = add_bound(table, mode);
        if (access == nullptr || indices == nullptr || !may_be_state(table)) {
            return;
        }
        const std::uint64_t width = slice_width(recorder_.api, table, indexing.axis);
        if (IndexUse* use = width != 0 ? use_of(*indices) : nullptr) {
            use->tables.push_back(start_of_root(table));
            access->row_list = static_cast<std::uint16_t>(use - indexing_.uses.data() + 1);
            access->width = width;
            access->stride = table.stride[indexing.axis];
        }
    }

    // Null for indices that the graph computes itself, or that do not lie in one piece.
    IndexUse* use_of(const Tensor& indices) {
        const ggml::Api& api = recorder_.api;
        const std::size_t size = api.byte_count(&indices);
        const TrackedBuffer* buffer = tracked(indices.storage());
        std::vector<IndexUse>& uses = indexing_.uses;
        if (buffer == nullptr || !indices.holds_indices() ||
            recorder_.operators.of(indices.root()).writes != ggml::Writes::Nothing ||
            size != api.row_size(indices.type, indices.elements()) ||
            !buffer->holds(indices.data, size) || uses.size() == kMaxRowLists) {
            return nullptr;
        }
        const Place place = buffer->place_at(indices.data, size);
        auto use = std::find_if(uses.begin(), uses.end(), [&](const IndexUse& known) {
            return known.indices.range == place.range;
        });
        if (use == uses.end()) {
            use =
                uses.insert(use, {place, api.type_size(indices.type), start_of_root(indices), {}});
        }
        // The graph itself may have written them by now.
        for (; use->checked_accesses < work_.accesses.size(); ++use->checked_accesses) {
            const Access& access = work_.accesses[use->checked_accesses];
            if (access.mode != Mode::Read && access.place.range.overlaps(place.range)) {
                return nullptr;
            }
        }
        return &*use;
    }

    // Caches and state are in buffers that hold neither weights nor a graph's intermediate results.
    bool may_be_state(const Tensor& tensor) { return is_used_for(tensor, ggml::BufferUsage::Any); }

    // The tensor must be in a tracked buffer.
    TensorPlace start_of_root(const Tensor& tensor) {
        const TrackedBuffer& buffer = *tracked(tensor.storage());
        return {buffer.id, to_word(tensor.root().data) - to_word(buffer.base)};
    }

    // The tensors that have been read or written in full. Later reads of them add no conflict.
    TensorSet covered_;
    GraphIndexing indexing_;
};

} // namespace

// A buffer's type and usage can change, and another can take its address, with no hooked call.
// Once the table has changed, the footprint's buffers may have been freed.
bool buffers_are_unchanged(Recorder& recorder, const GraphFootprint& footprint) {
    if (recorder.buffers.revision() != footprint.buffers_revision) {
        return false;
    }
    for (ggml::Buffer* buffer : footprint.buffers) {
        track_buffer(recorder, buffer);
    }
    return recorder.buffers.revision() == footprint.buffers_revision;
}

void add_footprint(Recorder& recorder, Work& work, std::shared_ptr<GraphFootprint> footprint) {
    work.accesses = footprint->on_host;
    work.rows = recorder.indices.pick_rows(footprint->indexing);
    work.graph = std::move(footprint);
}

void add_graph(Recorder& recorder, Work& work, ggml::Graph* graph) {
    const NodeList nodes(recorder.api, graph);
    std::shared_ptr<GraphFootprint> footprint = recorder.known_graphs.find(nodes);
    if (footprint == nullptr || !buffers_are_unchanged(recorder, *footprint)) {
        footprint = GraphWalker(recorder, work, nodes).take_footprint();
        recorder.known_graphs.add(nodes, footprint);
    }
    add_footprint(recorder, work, std::move(footprint));
}

} // namespace hazard
