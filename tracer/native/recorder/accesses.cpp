#include "recorder/accesses.h"

#include <cstring>
#include <unordered_set>

#include "recorder/hooks.h"

namespace hazard {
namespace {

using ggml::Tensor;

// A strided transfer with more rows is recorded as the span that holds them.
constexpr std::size_t kMaxExactRows = 1024;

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
    explicit SeenTensors(std::size_t nodes) { whole_.reserve(2 * nodes); }

    void add(const Tensor& tensor) { whole_.insert(&tensor); }

    bool covers(const Tensor& tensor) const {
        return whole_.count(&tensor) != 0 || whole_.count(&tensor.root()) != 0;
    }

  private:
    std::unordered_set<const Tensor*> whole_;
};

const TrackedBuffer* AccessBuilder::buffer_of(const Tensor& tensor) {
    ggml::Buffer* buffer = tensor.storage();
    for (const auto& [known, tracked] : buffers_) {
        if (known == buffer) {
            return tracked;
        }
    }
    TrackedBuffer* tracked = track_buffer(recorder_, buffer);
    if (tracked != nullptr) {
        recorder_.buffers.learn_base(buffer, *tracked);
    }
    return buffers_.emplace_back(buffer, tracked).second;
}

Access* AccessBuilder::add_span(const Tensor& tensor, Mode mode, std::size_t offset,
                                std::size_t size) {
    if (size == 0 || tensor.data == nullptr) {
        return nullptr;
    }
    const char* address = tensor.data + offset;
    if (tensor.storage() == nullptr) {
        const Place place = recorder_.buffers.place_of_address(address, size);
        return &accesses_.emplace_back(Access{place, mode, true, name_of(tensor)});
    }
    const TrackedBuffer* buffer = buffer_of(tensor);
    if (buffer == nullptr || to_word(address) - to_word(buffer->base) >= buffer->size) {
        recorder_.spool.gap(
            "memory", "some tensors lie outside the buffer that they name, and are not checked");
        return nullptr;
    }
    return &accesses_.emplace_back(
        Access{buffer->place_at(address, size), mode, true, name_of(tensor)});
}

// A view with gaps between its rows touches fewer bytes than it spans.
Access* AccessBuilder::add_whole(const Tensor& tensor, Mode mode) {
    const std::size_t span = recorder_.api.byte_count(&tensor);
    Access* access = add_span(tensor, mode, 0, span);
    if (access != nullptr && tensor.viewed != nullptr) {
        access->exact = span <= recorder_.api.row_size(tensor.type, tensor.elements());
    }
    return access;
}

void AccessBuilder::add_row(Direction direction, const ggml::TransferArguments& row,
                            std::size_t host_size, bool exact) {
    const bool upload = direction == Direction::ToTensor;
    if (Access* access =
            add_span(*row.tensor, upload ? Mode::Write : Mode::Read, row.offset, row.size)) {
        access->exact = exact;
        accesses_.push_back({recorder_.buffers.place_of_address(row.host, host_size),
                             upload ? Mode::Read : Mode::Write, exact, name_of(*row.tensor)});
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
    add_span(source, Mode::Read, 0, size);
    add_span(destination, Mode::Write, 0, size);
}

void AccessBuilder::add_node(const Tensor& node, SeenTensors& seen) {
    const ggml::Operator op = recorder_.operators.of(node);
    for (int operand = 0; operand < ggml::kMaxSources; ++operand) {
        const Tensor* source = node.sources[operand];
        if (source == nullptr || operand == op.destination || seen.covers(*source)) {
            continue;
        }
        if (Access* read = add_whole(*source, Mode::Read)) {
            const bool rewritten = op.writes_part && source->data == node.data;
            read->exact = read->exact && operand != op.indexing.table && !rewritten;
            read->consumer = op.name;
            read->operand = static_cast<std::int8_t>(operand);
            if (read->exact) {
                seen.add(*source);
            }
        }
    }
    if (Access* write = add_whole(node, Mode::Write)) {
        write->exact = write->exact && !(op.writes_part && node.viewed != nullptr);
        if (write->exact) {
            seen.add(node);
        }
    }
}

void AccessBuilder::add_graph(ggml::Graph* graph) {
    const auto count = static_cast<std::size_t>(recorder_.api.node_count(graph));
    Tensor* const* nodes = recorder_.api.nodes(graph);
    SeenTensors seen(count);
    accesses_.reserve(2 * count);
    for (std::size_t index = 0; index < count; ++index) {
        if (recorder_.operators.runs(*nodes[index])) {
            add_node(*nodes[index], seen);
        }
    }
}

} // namespace hazard
