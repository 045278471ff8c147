#include "recorder/ggml/accesses.h"

#include <algorithm>
#include <cstring>

#include "recorder/ggml/hooks.h"
#include "recorder/ggml/tensor_set.h"
#include "recorder/ggml/views.h"

namespace hazard {
namespace {

using ggml::Tensor;

// A strided transfer with more rows is recorded as the span that holds them.
constexpr std::size_t kMaxExactRows = 1024;
constexpr std::size_t kMaxRowLists = 1024;

std::string_view own_name(const Tensor& tensor) {
    return {tensor.name, strnlen(tensor.name, sizeof(tensor.name))};
}

// ggml calls a view "x (view)" and an unnamed node "node_7". What they look at says more.
std::string_view name_of(const Tensor& tensor) {
    const std::string_view name = own_name(tensor);
    const bool derived = name.empty() || name.back() == ')' || name.substr(0, 5) == "node_";
    const std::string_view root_name = own_name(tensor.root());
    return derived && !root_name.empty() ? root_name : name;
}

} // namespace

// A graph's later reads of a tensor that it has read or written in full add no conflict.
class AccessBuilder::SeenTensors {
  public:
    explicit SeenTensors(std::size_t nodes) : whole_(nodes) {}

    void add(const Tensor& tensor) { whole_.insert(&tensor); }

    bool covers(const Tensor& tensor) const {
        return whole_.contains(&tensor) || whole_.contains(&tensor.root());
    }

  private:
    TensorSet whole_;
};

const TrackedBuffer* AccessBuilder::tracked(ggml::Buffer* buffer) {
    for (const UsedBuffer& used : buffers_) {
        if (used.buffer == buffer) {
            return used.tracked;
        }
    }
    TrackedBuffer* found = track_buffer(recorder_, buffer);
    if (found != nullptr) {
        recorder_.buffers.learn_base(buffer, *found);
    }
    return buffers_.push_back({buffer, found}).tracked;
}

// Where such a view lies can depend on the prompt.
bool AccessBuilder::is_part_of_weights(const Tensor& tensor) {
    if (tensor.viewed == nullptr || tensor.elements() == tensor.root().elements()) {
        return false;
    }
    const TrackedBuffer* buffer = buffer_of(tensor);
    return buffer != nullptr && buffer->usage == ggml::BufferUsage::Weights;
}

Access* AccessBuilder::add_span(const Tensor& tensor, Mode mode, std::size_t offset,
                                std::size_t size) {
    if (size == 0 || tensor.data == nullptr) {
        return nullptr;
    }
    const char* address = tensor.data + offset;
    if (tensor.storage() == nullptr) {
        const Place place = recorder_.buffers.place_of_address(address, size);
        return &accesses_.push_back(Access{place, mode, true, name_of(tensor)});
    }
    const TrackedBuffer* buffer = buffer_of(tensor);
    if (buffer == nullptr || to_word(address) - to_word(buffer->base) >= buffer->size) {
        recorder_.spool.gap(
            gaps::kMemory,
            "some tensors lie outside the buffer that they name, and are not checked");
        return nullptr;
    }
    if (mode == Mode::Read && is_part_of_weights(tensor)) {
        return add_bound(tensor.root(), mode);
    }
    return &accesses_.push_back(
        Access{buffer->place_at(address, size), mode, true, name_of(tensor)});
}

Access* AccessBuilder::add_bound(const Tensor& tensor, Mode mode) {
    Access* access = add_span(tensor, mode, 0, recorder_.api.byte_count(&tensor));
    if (access != nullptr) {
        access->exact = false;
    }
    return access;
}

// Returns whether what it added is exact.
bool AccessBuilder::add_whole(const Tensor& tensor, Mode mode) {
    if (tensor.viewed == nullptr) {
        return add_span(tensor, mode, 0, recorder_.api.byte_count(&tensor)) != nullptr;
    }
    const std::optional<ViewShape> shape = tensor.elements() > 0 && !is_part_of_weights(tensor)
                                               ? shape_of(recorder_.api, tensor)
                                               : std::nullopt;
    if (!shape) {
        add_bound(tensor, mode);
        return false;
    }
    for (const std::uint64_t offset : shape->offsets) {
        Access* access = add_span(tensor, mode, offset, shape->length);
        if (access != nullptr && shape->stride != 0) {
            access->width = shape->width;
            access->stride = shape->stride;
        }
    }
    return true;
}

// Caches and state are in buffers that hold neither weights nor a graph's intermediate results.
std::optional<TensorPlace> AccessBuilder::place_as_state(const Tensor& tensor) {
    const TrackedBuffer* buffer = tensor.storage() != nullptr ? buffer_of(tensor) : nullptr;
    if (buffer == nullptr || buffer->usage != ggml::BufferUsage::Any) {
        return std::nullopt;
    }
    return TensorPlace{buffer->id, to_word(tensor.root().data) - to_word(buffer->base)};
}

// 0 for indices that the graph computes itself, or that do not lie in one piece.
std::uint16_t AccessBuilder::row_list_of(const Tensor& indices, TensorPlace table) {
    const ggml::Api& api = recorder_.api;
    const std::size_t size = api.byte_count(&indices);
    const TrackedBuffer* buffer = indices.storage() != nullptr ? buffer_of(indices) : nullptr;
    if (buffer == nullptr || !indices.holds_indices() ||
        !recorder_.operators.of(indices.root()).is_view ||
        size != api.row_size(indices.type, indices.elements()) ||
        !buffer->holds(indices.data, size) || indexing_.uses.size() == kMaxRowLists) {
        return 0;
    }
    const Place place = buffer->place_at(indices.data, size);
    std::vector<IndexUse>& uses = indexing_.uses;
    auto use = std::find_if(uses.begin(), uses.end(), [&](const IndexUse& known) {
        return known.indices.range == place.range;
    });
    if (use == uses.end()) {
        const TensorPlace owner{buffer->id, to_word(indices.root().data) - to_word(buffer->base)};
        use = uses.insert(use, {place, api.type_size(indices.type), owner, {}});
    }
    // The graph itself may have written them by now.
    for (; use->checked_accesses < accesses_.size(); ++use->checked_accesses) {
        const Access& access = accesses_[use->checked_accesses];
        if (access.mode != Mode::Read && access.place.range.overlaps(place.range)) {
            return 0;
        }
    }
    use->tables.push_back(table);
    return static_cast<std::uint16_t>(use - uses.begin() + 1);
}

// The footprint holds the whole table, as an upper bound.
void AccessBuilder::add_table(const Tensor& table, Mode mode, const Tensor& node) {
    const ggml::Indexing indexing = recorder_.operators.of(node).indexing;
    const Tensor* indices = node.sources[indexing.indices];
    Access* access = add_bound(table, mode);
    const std::optional<TensorPlace> state = place_as_state(table);
    if (access == nullptr || indices == nullptr || !state) {
        return;
    }
    const std::uint64_t width = slice_width(recorder_.api, table, indexing.axis);
    access->row_list = width != 0 ? row_list_of(*indices, *state) : 0;
    if (access->row_list != 0) {
        access->width = width;
        access->stride = table.stride[indexing.axis];
    }
}

// The two newest accesses are a transfer's two ends. It may be bringing a graph its indices.
void AccessBuilder::note_upload(const Tensor& target) {
    const Access& first = accesses_[accesses_.size() - 2];
    const Access& second = accesses_.back();
    const Place& written = (first.mode == Mode::Write ? first : second).place;
    const Place& read = (first.mode == Mode::Write ? second : first).place;
    if (target.holds_indices() && written.host_address == nullptr && !written.is_weights) {
        uploads_.push_back({written.range, read});
    }
}

void AccessBuilder::add_row(Direction direction, const ggml::TransferArguments& row,
                            std::size_t host_size, bool exact) {
    const bool upload = direction == Direction::ToTensor;
    if (Access* access =
            add_span(*row.tensor, upload ? Mode::Write : Mode::Read, row.offset, row.size)) {
        access->exact = access->exact && exact;
        accesses_.push_back({recorder_.buffers.place_of_address(row.host, host_size),
                             upload ? Mode::Read : Mode::Write, exact, name_of(*row.tensor)});
        if (upload && exact) {
            note_upload(*row.tensor);
        }
    }
}

bool AccessBuilder::reads_weights(Direction direction, const ggml::TransferArguments& transfer) {
    if (direction == Direction::ToTensor) {
        return recorder_.buffers.place_of_address(transfer.host, transfer.size).is_weights;
    }
    const TrackedBuffer* buffer = buffer_of(*transfer.tensor);
    return buffer != nullptr && buffer->usage == ggml::BufferUsage::Weights;
}

void AccessBuilder::add_transfer(Direction direction, ggml::TransferArguments transfer) {
    if (transfer.rows == 0) {
        return;
    }
    const std::size_t whole = recorder_.api.byte_count(transfer.tensor);
    const std::size_t host_span = (transfer.rows - 1) * transfer.host_stride + transfer.size;
    // Which rows or experts are read from the weights depends on the prompt.
    if (transfer.size < whole && reads_weights(direction, transfer)) {
        const bool upload = direction == Direction::ToTensor;
        transfer.host -= upload ? transfer.offset : 0;
        transfer.offset = 0;
        transfer.size = whole;
        add_row(direction, transfer, upload ? whole : host_span, false);
    } else if (transfer.rows > kMaxExactRows) {
        transfer.size += (transfer.rows - 1) * transfer.tensor_stride;
        add_row(direction, transfer, host_span, false);
    } else {
        for (std::size_t row = 0; row < transfer.rows; ++row) {
            add_row(direction, transfer, transfer.size, true);
            transfer.host += transfer.host_stride;
            transfer.offset += transfer.tensor_stride;
        }
    }
}

// A copy moves every byte that the tensor spans, gaps included.
void AccessBuilder::add_copy(const Tensor& source, const Tensor& destination) {
    const std::size_t size = recorder_.api.byte_count(&source);
    const bool reads = add_span(source, Mode::Read, 0, size) != nullptr;
    if (add_span(destination, Mode::Write, 0, size) != nullptr && reads) {
        note_upload(destination);
    }
}

void AccessBuilder::add_operand(const Tensor& node, int operand, SeenTensors& seen) {
    const ggml::Operator op = recorder_.operators.of(node);
    const Tensor& source = *node.sources[operand];
    const std::size_t first = accesses_.size();
    if (operand == op.indexing.table) {
        add_table(source, Mode::Read, node);
    } else if (op.writes_part && source.data == node.data) {
        add_bound(source, Mode::Read);
    } else if (add_whole(source, Mode::Read)) {
        seen.add(source);
    }
    for (std::size_t index = first; index < accesses_.size(); ++index) {
        accesses_[index].consumer = op.name;
        accesses_[index].operand = static_cast<std::int8_t>(operand);
    }
}

void AccessBuilder::add_result(const Tensor& node, SeenTensors& seen) {
    const ggml::Operator op = recorder_.operators.of(node);
    if (op.scatters()) {
        add_table(node, Mode::Write, node);
    } else if (op.writes_part && node.viewed != nullptr) {
        add_bound(node, Mode::Write);
    } else if (add_whole(node, Mode::Write)) {
        seen.add(node);
    }
    if (op.destination != ggml::kNoOperand) {
        if (const std::optional<TensorPlace> state = place_as_state(node)) {
            indexing_.written_state.push_back(*state);
        }
    }
}

void AccessBuilder::add_node(const Tensor& node, SeenTensors& seen) {
    const int destination = recorder_.operators.of(node).destination;
    for (int operand = 0; operand < ggml::kMaxSources; ++operand) {
        const Tensor* source = node.sources[operand];
        if (source != nullptr && operand != destination && !seen.covers(*source)) {
            add_operand(node, operand, seen);
        }
    }
    add_result(node, seen);
}

std::shared_ptr<GraphFootprint> AccessBuilder::footprint_of(const NodeList& nodes) {
    SeenTensors seen(nodes.size());
    accesses_.reserve(2 * nodes.size());
    for (const Tensor* node : nodes) {
        if (recorder_.operators.runs(*node)) {
            add_node(*node, seen);
        }
    }
    Accesses on_host;
    std::vector<Range> written;
    for (const Access& access : accesses_) {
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
    return std::make_shared<GraphFootprint>(
        GraphFootprint{PackedFootprint(accesses_), std::move(on_host), RangeSet(std::move(written)),
                       std::move(indexing_), std::move(buffers)});
}

namespace {

// A buffer's type and usage can change, and another can take its address, with no hooked call.
bool buffers_are_unchanged(Recorder& recorder, const GraphFootprint& footprint) {
    const std::uint64_t revision = recorder.buffers.revision();
    for (ggml::Buffer* buffer : footprint.buffers) {
        track_buffer(recorder, buffer);
    }
    return recorder.buffers.revision() == revision;
}

} // namespace

void add_graph(Recorder& recorder, Work& work, ggml::Graph* graph) {
    const NodeList nodes(recorder.api, graph);
    work.graph = recorder.known_graphs.find(nodes);
    if (work.graph == nullptr || !buffers_are_unchanged(recorder, *work.graph)) {
        work.graph = AccessBuilder(recorder, work).footprint_of(nodes);
        recorder.known_graphs.add(nodes, work.graph);
    }
    work.accesses = work.graph->on_host;
    work.rows = recorder.indices.pick_rows(work.graph->indexing);
}

} // namespace hazard
