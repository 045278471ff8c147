#include "recorder/ggml/known_graphs.h"

namespace hazard {
namespace {

using Tensors = std::vector<const ggml::Tensor*>;

constexpr std::size_t kMaxBytesHeld = 16 << 20;

static_assert(sizeof(ggml::Tensor) == Fingerprint::kBlockSize);

Fingerprint print_of(const Tensors& tensors) {
    Fingerprint print;
    print.add_blocks(reinterpret_cast<const void* const*>(tensors.data()), tensors.size());
    return print;
}

} // namespace

// The addresses count too: they say which operands are the same tensor.
NodeList::NodeList(const ggml::Api& api, ggml::Graph* graph)
    : nodes(api.nodes(graph)), count(static_cast<std::size_t>(api.node_count(graph))) {
    print.add_bytes(reinterpret_cast<const char*>(nodes), count * sizeof(*nodes));
    print.add_blocks(reinterpret_cast<const void* const*>(nodes), count);
}

void KnownGraphs::clear_if_outdated() {
    if (buffers_revision_ != buffers_.revision() || bytes_held_ > kMaxBytesHeld) {
        buffers_revision_ = buffers_.revision();
        entries_.clear();
        bytes_held_ = 0;
    }
}

// The order matters. A remembered tensor may have been freed, unless the tensors that point to it
// have just been found unchanged.
std::shared_ptr<GraphFootprint> KnownGraphs::find(const NodeList& nodes) {
    clear_if_outdated();
    const auto known = entries_.find(nodes.print);
    const bool is_unchanged = known != entries_.end() &&
                              print_of(known->second.operands) == known->second.operands_print &&
                              print_of(known->second.roots) == known->second.roots_print;
    return is_unchanged ? known->second.footprint : nullptr;
}

void KnownGraphs::add(const NodeList& nodes, std::shared_ptr<GraphFootprint> footprint) {
    TensorSet listed(nodes.expected_tensors());
    const auto list_once = [&](const ggml::Tensor* tensor, Tensors& list) {
        if (tensor != nullptr && !listed.find(tensor)) {
            listed.insert(tensor, true);
            list.push_back(tensor);
        }
    };
    for (const ggml::Tensor* node : nodes) {
        listed.insert(node, true);
    }
    Tensors operands, viewed, roots;
    for (const ggml::Tensor* node : nodes) {
        if (operators_.runs(*node)) {
            list_once(node->viewed, operands);
            for (const ggml::Tensor* source : node->sources) {
                list_once(source, operands);
                if (source != nullptr && source->viewed != nullptr) {
                    viewed.push_back(source->viewed);
                }
            }
        }
    }
    for (const ggml::Tensor* root : viewed) {
        list_once(root, roots);
    }
    clear_if_outdated();
    bytes_held_ += sizeof(KnownGraph) + sizeof(GraphFootprint) + 2 * footprint->packed.size() +
                   footprint->on_host.size() * sizeof(Access);
    entries_[nodes.print] = {operands, roots, print_of(operands), print_of(roots), footprint};
}

} // namespace hazard
