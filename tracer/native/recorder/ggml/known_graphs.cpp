#include "recorder/ggml/known_graphs.h"

#include "recorder/ggml/tensor_set.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxBytesHeld = 16 << 20;

static_assert(sizeof(ggml::Tensor) == Fingerprint::kBlockSize);

void add_tensors(Fingerprint& print, const ggml::Tensor* const* tensors, std::size_t count) {
    print.add_blocks(reinterpret_cast<const void* const*>(tensors), count);
}

} // namespace

// The addresses count too: they say which operands are the same tensor.
NodeList::NodeList(const ggml::Api& api, ggml::Graph* graph)
    : nodes_(api.nodes(graph)), count_(static_cast<std::size_t>(api.node_count(graph))) {
    print_.add_bytes(reinterpret_cast<const char*>(nodes_), count_ * sizeof(*nodes_));
    add_tensors(print_, nodes_, count_);
}

Fingerprint KnownGraphs::Reached::read() const {
    Fingerprint now;
    add_tensors(now, tensors.data(), tensors.size());
    return now;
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
    const auto known = entries_.find(nodes.print());
    if (known == entries_.end()) {
        return nullptr;
    }
    const Entry& entry = known->second;
    const bool is_unchanged =
        entry.operands.read() == entry.operands.print && entry.roots.read() == entry.roots.print;
    return is_unchanged ? entry.footprint : nullptr;
}

void KnownGraphs::add(const NodeList& nodes, std::shared_ptr<GraphFootprint> footprint) {
    Entry entry{{}, {}, std::move(footprint)};
    TensorSet listed(nodes.size());
    const auto reach = [&](const ggml::Tensor* tensor, Reached& reached) {
        if (tensor != nullptr && listed.insert(tensor)) {
            reached.tensors.push_back(tensor);
        }
    };
    for (const ggml::Tensor* node : nodes) {
        listed.insert(node);
    }
    for (const ggml::Tensor* node : nodes) {
        if (operators_.runs(*node)) {
            reach(node->viewed, entry.operands);
            for (const ggml::Tensor* source : node->sources) {
                reach(source, entry.operands);
            }
        }
    }
    for (const ggml::Tensor* node : nodes) {
        if (operators_.runs(*node)) {
            for (const ggml::Tensor* source : node->sources) {
                reach(source != nullptr ? source->viewed : nullptr, entry.roots);
            }
        }
    }
    entry.operands.print = entry.operands.read();
    entry.roots.print = entry.roots.read();
    clear_if_outdated();
    bytes_held_ += sizeof(Entry) + sizeof(GraphFootprint) + 2 * entry.footprint->packed.size() +
                   entry.footprint->on_host.size() * sizeof(Access);
    entries_[nodes.print()] = std::move(entry);
}

} // namespace hazard
