#include "recorder/cuda_hip/graphs.h"

#include <algorithm>

namespace hazard {

bool CapturedGraph::has_effects() const {
    return std::any_of(nodes.begin(), nodes.end(), [](const GraphNode& node) {
        return !node.spans.empty() || node.external != nullptr || node.callback != nullptr;
    });
}

void GraphTable::enter(const Queue& stream, const std::shared_ptr<CapturedGraph>& graph) {
    capturing_[&stream] = {graph, graph->lanes.size()};
    graph->lanes.push_back(&stream);
}

void GraphTable::begin_capture(const Queue& stream) {
    enter(stream, std::make_shared<CapturedGraph>());
}

void GraphTable::end_capture(const Queue& stream, Word graph) {
    const auto lane = capturing_.find(&stream);
    if (lane == capturing_.end() || lane->second.index != 0) {
        return;
    }
    const std::shared_ptr<CapturedGraph> captured = lane->second.graph;
    captured->is_open = false;
    for (const Queue* member : captured->lanes) {
        capturing_.erase(member);
    }
    if (graph != 0) {
        graphs_[graph] = captured;
    }
}

bool GraphTable::add_node(const Queue& stream, GraphNode node) {
    const auto lane = capturing_.find(&stream);
    if (lane == capturing_.end()) {
        return false;
    }
    node.lane = lane->second.index;
    lane->second.graph->nodes.push_back(std::move(node));
    return true;
}

bool GraphTable::capture_work(const Queue& stream, Operation operation, const Spans& spans) {
    if (!is_capturing(stream)) {
        return false;
    }
    CapturedGraph& graph = *capturing_[&stream].graph;
    graph.has_kernels = graph.has_kernels || operation == Operation::KernelLaunch;
    GraphNode node{operation, 0, spans};
    for (const Span& span : spans) {
        node.lifetimes.push_back(lifetimes_.follow(span.address, span.length, span.side));
    }
    return spans.empty() || add_node(stream, std::move(node));
}

void GraphTable::capture_callback(const Queue& stream, CapturedCallback& callback) {
    GraphNode node{Operation::HostFunction};
    node.callback = &callback;
    capturing_[&stream].graph->has_callbacks = true;
    add_node(stream, std::move(node));
}

bool GraphTable::capture_record(const Queue& stream, const void* event, bool is_external) {
    forget_event(event);
    if (!is_capturing(stream)) {
        return false;
    }
    const std::shared_ptr<CapturedGraph>& graph = capturing_[&stream].graph;
    const std::size_t place = graph->nodes.size();
    if (!is_external) {
        captured_events_[event] = {graph, place};
    }
    return add_node(stream, {Operation::EventRecord, 0, {}, place, is_external ? event : nullptr});
}

bool GraphTable::capture_wait(const Queue& stream, const void* event, bool is_external) {
    const auto captured = captured_events_.find(event);
    if (is_external || captured == captured_events_.end() || !captured->second.graph->is_open) {
        return add_node(stream, {Operation::EventWait, 0, {}, 0, event});
    }
    if (!is_capturing(stream)) {
        enter(stream, captured->second.graph);
    }
    return add_node(stream, {Operation::EventWait, 0, {}, captured->second.node});
}

} // namespace hazard
