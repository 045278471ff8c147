#include "sim/ggml/graph_job.h"

#include <algorithm>

#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

using ggml::Tensor;

struct Position {
    std::int64_t column;
    std::int64_t row;
    std::int64_t plane;
};

template <class Visit>
void for_each_position(std::int64_t columns, std::int64_t rows, std::int64_t planes, Visit visit) {
    for (std::int64_t plane = 0; plane < planes; ++plane) {
        for (std::int64_t row = 0; row < rows; ++row) {
            for (std::int64_t column = 0; column < columns; ++column) {
                visit(Position{column, row, plane});
            }
        }
    }
}

template <class Visit> void for_each_index(const Tensor& indices, Visit visit) {
    for_each_position(indices.extent[0], indices.extent[1], indices.extent[2], visit);
}

std::size_t step(const Tensor& tensor, int axis, std::int64_t count) {
    return static_cast<std::size_t>(count) * tensor.stride[axis];
}

char* index_address(const Tensor& indices, Position at) {
    return indices.data + step(indices, 0, at.column) + step(indices, 1, at.row) +
           step(indices, 2, at.plane);
}

bool is_valid(const Tensor& indices, Position at, std::int64_t limit) {
    const char* address = index_address(indices, at);
    const bool wide = machine->api.type_size(indices.type) == sizeof(std::int64_t);
    const std::int64_t index = wide ? *reinterpret_cast<const std::int64_t*>(address)
                                    : *reinterpret_cast<const std::int32_t*>(address);
    return index >= 0 && index < limit;
}

void keep_axes(Tensor& tensor, int count) {
    std::fill(tensor.extent + count, tensor.extent + ggml::kMaxDimensions, 1);
}

} // namespace

GraphJob::GraphJob(ggml::Graph* graph) : operators_(machine->api) {
    Tensor* const* nodes = machine->api.nodes(graph);
    std::unordered_set<const Tensor*> written;
    for (int index = 0; index < machine->api.node_count(graph); ++index) {
        const Tensor& original = *nodes[index];
        if (!operators_.runs(original)) {
            continue;
        }
        Tensor* node = copy_of(&original);
        std::transform(original.sources, original.sources + ggml::kMaxSources, node->sources,
                       [this](const Tensor* source) { return copy_of(source); });
        nodes_.push_back(node);
        const ggml::Operator op = operators_.of(original);
        if (op.is_indexed() && written.count(&original.sources[op.indexing.indices]->root()) != 0) {
            computed_indices_.insert(node);
        }
        written.insert(&original.root());
    }
}

Tensor* GraphJob::duplicate(const Tensor& tensor) {
    return &tensors_.emplace_back(machine->api.layout.copy_tensor(tensor)).tensor;
}

Tensor* GraphJob::copy_of(const Tensor* original) {
    if (original == nullptr) {
        return nullptr;
    }
    Tensor*& copy = copies_[original];
    if (copy == nullptr) {
        copy = duplicate(*original);
        std::fill(copy->sources, copy->sources + ggml::kMaxSources, nullptr);
        copy->viewed = nullptr;
        copy->data = address_of(*original);
        copy->buffer = nullptr; // It may be freed before the job runs.
    }
    return copy;
}

std::size_t GraphJob::run(ggml::Backend* cpu) {
    std::size_t invalid = 0;
    for (Tensor* node : nodes_) {
        const ggml::Operator op = operators_.of(*node);
        if (computed_indices_.count(node) != 0) {
            flush(cpu);
        }
        if (op.is_indexed()) {
            invalid += queue_indexed(*node, op);
        } else {
            ready_.push_back(node);
        }
    }
    flush(cpu);
    return invalid;
}

// The indices are copied as they are checked, so that another thread cannot spoil them afterwards.
std::size_t GraphJob::queue_indexed(Tensor& node, const ggml::Operator& op) {
    Tensor*& indices = node.sources[op.indexing.indices];
    indices = duplicate(*indices);
    indices->data =
        private_indices_
            .emplace_back(indices->data, indices->data + machine->api.byte_count(indices))
            .data();

    const Tensor& table = op.scatters() ? node : *node.sources[op.indexing.table];
    const std::int64_t limit = table.extent[op.indexing.axis];
    std::vector<Position> invalid;
    for_each_index(*indices, [&](Position at) {
        if (!is_valid(*indices, at, limit)) {
            invalid.push_back(at);
        }
    });
    if (op.scatters() && !invalid.empty()) {
        queue_valid_rows(node, limit);
        return invalid.size();
    }
    // A wild read gives a GPU some meaningless row. Row 0 is as good as any.
    for (Position at : invalid) {
        std::memset(index_address(*indices, at), 0, machine->api.type_size(indices->type));
    }
    ready_.push_back(&node);
    return invalid.size();
}

// Replaces a scatter by one node for each row whose index is valid.
void GraphJob::queue_valid_rows(const Tensor& node, std::int64_t limit) {
    const Tensor& rows = *node.sources[0];
    const Tensor& indices = *node.sources[1];
    for_each_position(rows.extent[1], rows.extent[2], rows.extent[3], [&](Position at) {
        const Position index_at{at.column, at.row % indices.extent[1],
                                at.plane % indices.extent[2]};
        if (!is_valid(indices, index_at, limit)) {
            return;
        }
        Tensor* single = duplicate(node);
        single->data += step(node, 2, at.row) + step(node, 3, at.plane);
        keep_axes(*single, 2);
        single->sources[0] = duplicate(rows);
        single->sources[0]->data +=
            step(rows, 1, at.column) + step(rows, 2, at.row) + step(rows, 3, at.plane);
        keep_axes(*single->sources[0], 1);
        single->sources[1] = duplicate(indices);
        single->sources[1]->data = index_address(indices, index_at);
        keep_axes(*single->sources[1], 0);
        ready_.push_back(single);
    });
}

void GraphJob::flush(ggml::Backend* cpu) {
    if (ready_.empty()) {
        return;
    }
    const Functions& functions = machine->functions;
    ggml::Context* context =
        functions.new_context({functions.graph_overhead(ready_.size(), false), nullptr, true});
    ggml::Graph* graph = functions.new_graph(context, ready_.size(), false);
    for (Tensor* node : ready_) {
        functions.add_node(graph, node);
    }
    machine->api.layout.call(cpu, ggml::Slot::GraphCompute, {{to_word(cpu), to_word(graph)}});
    functions.free_context(context);
    ready_.clear();
}

} // namespace hazard::simulator
