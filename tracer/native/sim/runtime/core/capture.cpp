#include "sim/runtime/core/capture.h"

#include <algorithm>

namespace hazard::standin {
namespace {

bool everything_precedes(const Graph& graph, const NodeSet& frontier) {
    std::vector<bool> followed(graph.nodes.size());
    for (const std::size_t last : frontier) {
        followed[last] = true;
    }
    for (const Node& node : graph.nodes) {
        for (const std::size_t dependency : node.dependencies) {
            followed[dependency] = true;
        }
    }
    return std::find(followed.begin(), followed.end(), false) == followed.end();
}

} // namespace

void begin_capture(Stream& stream) {
    static unsigned long long captures = 0;
    require(!stream.captured.active(), Status::IllegalState);
    stream.captured = {std::make_shared<Capture>(Capture{&stream, ++captures}), {}};
}

void add_node(Stream& stream, Work work) {
    Capture& capture = *stream.captured.capture;
    require(!capture.invalidated, Status::StreamCaptureInvalidated);
    capture.graph.nodes.push_back({std::move(work), std::move(stream.captured.frontier)});
    stream.captured.frontier = {capture.graph.nodes.size() - 1};
}

void join_capture(Stream& stream, const CapturePoint& point) {
    if (!stream.captured.active()) {
        stream.captured = point;
    } else if (stream.captured.capture == point.capture) {
        stream.captured.frontier.insert(point.frontier.begin(), point.frontier.end());
    } else {
        refuse_if_capturing(stream.captured, Status::StreamCaptureMerge);
    }
}

Graph end_capture(Stream& stream) {
    require(stream.captured.active(), Status::IllegalState);
    Capture& capture = *stream.captured.capture;
    require(capture.origin == &stream, Status::StreamCaptureUnmatched);
    capture.ended = true;
    Graph graph = std::move(capture.graph);
    require(!capture.invalidated, Status::StreamCaptureInvalidated);
    require(everything_precedes(graph, stream.captured.frontier), Status::StreamCaptureUnjoined);
    return graph;
}

void refuse_if_capturing(const CapturePoint& point, Status status) {
    if (point.active()) {
        point.capture->invalidated = true;
        throw Failure{status};
    }
}

bool same_topology(const Graph& one, const Graph& other) {
    return std::equal(one.nodes.begin(), one.nodes.end(), other.nodes.begin(), other.nodes.end(),
                      [](const Node& left, const Node& right) {
                          return left.work.kind == right.work.kind &&
                                 left.dependencies == right.dependencies;
                      });
}

} // namespace hazard::standin
