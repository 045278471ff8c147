// A graph that can run later, on the program's own CPU backend.
//
// A race can put an index out of range. The CPU backend would abort on one, where a GPU carries on,
// so indices are checked first, and the launcher is told how many were invalid.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "common/operators.h"
#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

// A place in a tensor, along each of its axes.
using Position = std::array<std::int64_t, ggml::kMaxDimensions>;

template <class Visit> void for_each_position(const std::int64_t* extents, Visit visit) {
    for (std::int64_t plane = 0; plane < extents[2]; ++plane) {
        for (std::int64_t row = 0; row < extents[1]; ++row) {
            for (std::int64_t column = 0; column < extents[0]; ++column) {
                visit(column, row, plane);
            }
        }
    }
}

char* address_at(const Tensor& tensor, const Position& position) {
    char* address = tensor.data;
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
        address += static_cast<std::size_t>(position[axis]) * tensor.stride[axis];
    }
    return address;
}

bool is_valid(const Tensor& indices, const Position& position, std::int64_t limit) {
    const char* address = address_at(indices, position);
    const std::int64_t index = indices.type == ggml::kTypeInt64
                                   ? *reinterpret_cast<const std::int64_t*>(address)
                                   : *reinterpret_cast<const std::int32_t*>(address);
    return index >= 0 && index < limit;
}

class GraphJob {
  public:
    // Copies the tensor structs, which the caller reuses. Their data is read when the job runs.
    GraphJob(ggml::Graph* graph, ggml::Backend* cpu) : cpu_(cpu) {
        ggml::Operators operators(machine->api);
        std::unordered_set<const Tensor*> written;
        for (int index = 0; index < machine->api.node_count(graph); ++index) {
            const Tensor& original = *machine->api.nodes(graph)[index];
            if (!operators.runs(original)) {
                continue;
            }
            Tensor* node = copy_of(&original);
            std::transform(original.sources, original.sources + ggml::kMaxSources, node->sources,
                           [this](const Tensor* source) { return copy_of(source); });
            const ggml::Operator op = operators.of(original);
            const bool has_computed_indices =
                op.is_indexed() && written.count(&original.sources[op.indexing.indices]->root());
            steps_.push_back({node, op, has_computed_indices});
            written.insert(&original.root());
        }
    }

    void run() {
        std::size_t invalid = 0;
        for (const Step& step : steps_) {
            if (step.has_computed_indices) {
                flush();
            }
            if (step.op.is_indexed()) {
                invalid += queue_indexed(*step.node, step.op);
            } else {
                ready_.push_back(step.node);
            }
        }
        flush();
        if (invalid != 0) {
            note("invalid-indices", std::to_string(invalid));
        }
    }

  private:
    struct Step {
        Tensor* node;
        ggml::Operator op;
        bool has_computed_indices;
    };

    Tensor* duplicate(const Tensor& tensor) {
        return &tensors_.emplace_back(copy_struct(tensor)).tensor;
    }

    // The part of a tensor that starts at `position` and extends along its first `axes` only.
    Tensor* slice(const Tensor& tensor, const Position& position, int axes) {
        Tensor* part = duplicate(tensor);
        part->data = address_at(tensor, position);
        std::fill(part->extent + axes, part->extent + ggml::kMaxDimensions, 1);
        return part;
    }

    Tensor* copy_of(const Tensor* original) {
        Tensor*& copy = copies_[original];
        if (copy == nullptr && original != nullptr) {
            copy = duplicate(*original);
            std::fill(copy->sources, copy->sources + ggml::kMaxSources, nullptr);
            copy->viewed = nullptr;
            copy->data = address_of(*original);
            copy->buffer = nullptr; // It may be freed before the job runs.
        }
        return copy;
    }

    // Returns how many indices are invalid. They are copied first, so that another thread cannot
    // spoil them after the check.
    std::size_t queue_indexed(Tensor& node, const ggml::Operator& op) {
        Tensor*& indices = node.sources[op.indexing.indices];
        indices = duplicate(*indices);
        char* end = indices->data + machine->api.byte_count(indices);
        indices->data = private_indices_.emplace_back(indices->data, end).data();

        const Tensor& table = op.scatters() ? node : *node.sources[op.indexing.table];
        const std::int64_t limit = table.extent[op.indexing.axis];
        std::vector<char*> invalid;
        for_each_position(indices->extent, [&](auto column, auto row, auto plane) {
            if (!is_valid(*indices, {column, row, plane}, limit)) {
                invalid.push_back(address_at(*indices, {column, row, plane}));
            }
        });
        if (op.scatters() && !invalid.empty()) {
            queue_valid_rows(node, limit);
            return invalid.size();
        }
        // A wild read gives a GPU some meaningless row. Row 0 is as good as any.
        for (char* index : invalid) {
            std::memset(index, 0, machine->api.type_size(indices->type));
        }
        ready_.push_back(&node);
        return invalid.size();
    }

    // Replaces a scatter by one node for each row whose index is valid.
    void queue_valid_rows(const Tensor& node, std::int64_t limit) {
        const Tensor& rows = *node.sources[0];
        const Tensor& indices = *node.sources[1];
        for_each_position(rows.extent + 1, [&](auto row, auto plane, auto batch) {
            const Position index{row, plane % indices.extent[1], batch % indices.extent[2]};
            if (is_valid(indices, index, limit)) {
                Tensor* single = ready_.emplace_back(slice(node, {0, 0, plane, batch}, 2));
                single->sources[0] = slice(rows, {0, row, plane, batch}, 1);
                single->sources[1] = slice(indices, index, 0);
            }
        });
    }

    // Computes the nodes that are ready.
    void flush() {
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
        call(cpu_, Slot::GraphCompute, graph);
        functions.free_context(context);
        ready_.clear();
    }

    ggml::Backend* cpu_;
    std::deque<ggml::PaddedTensor> tensors_;
    std::deque<std::vector<char>> private_indices_;
    std::unordered_map<const Tensor*, Tensor*> copies_;
    std::vector<Step> steps_;
    std::vector<Tensor*> ready_;
};

} // namespace

std::function<void()> graph_task(ggml::Graph* graph, ggml::Backend* cpu) {
    return [job = std::make_shared<GraphJob>(graph, cpu)] { job->run(); };
}

} // namespace hazard::simulator
