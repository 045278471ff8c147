// Capturing, instantiating, updating and launching graphs. While a stream is captured, its calls
// become the nodes of a graph, and nothing runs.
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

enum class CaptureStatus : int { None, Active, Invalidated };
enum class UpdateResult : int { Success = 0, TopologyChanged = 2 };

struct UpdateReport {
    UpdateResult result;
    Node *node, *from_node;
};

struct InstantiateParameters {
    unsigned long long flags;
    void *upload_stream, *error_node;
    int result;
};

using LaunchAttribute = std::array<std::byte, 64>;

thread_local int capture_mode = 0;

void begin_capture(Stream& stream) {
    static unsigned long long captures = 0;
    require(!is_legacy(stream), Status::StreamCaptureUnsupported);
    require(!stream.captured.active(), Status::IllegalState);
    stream.captured = {std::make_shared<Capture>(Capture{&stream, ++captures}), {}};
}

void end_capture(Stream* handle, Graph*& result) {
    result = nullptr;
    Stream& stream = resolve(handle);
    require(stream.captured.active(), Status::IllegalState);
    Capture& capture = *stream.captured.capture;
    require(capture.origin == &stream, Status::StreamCaptureUnmatched);
    capture.ended = true;
    const Graph& graph = *capture.graph;
    require(!capture.invalidated, Status::StreamCaptureInvalidated);
    std::vector<bool> is_followed(graph.nodes.size());
    const auto note_followed = [&](size_t node) { is_followed[node] = true; };
    std::for_each(stream.captured.frontier.begin(), stream.captured.frontier.end(), note_followed);
    for (const Node& node : graph.nodes) {
        std::for_each(node.dependencies.begin(), node.dependencies.end(), note_followed);
    }
    require(std::count(is_followed.begin(), is_followed.end(), false) == 0,
            Status::StreamCaptureUnjoined);
    result = keep(std::move(capture.graph));
}

void describe_capture(Stream& stream, CaptureStatus& status, unsigned long long* id) {
    status = CaptureStatus::None;
    if (stream.captured.active()) {
        const Capture& capture = *stream.captured.capture;
        status = capture.invalidated ? CaptureStatus::Invalidated : CaptureStatus::Active;
        put_if_wanted(id, capture.id);
    }
}

// This form also gives the graph so far, and the nodes that the stream's next one will follow.
void describe_capture_and_graph(Stream& stream, CaptureStatus& status, unsigned long long* id,
                                Graph** graph, const Node*** nodes, size_t* count) {
    describe_capture(stream, status, id);
    stream.last_nodes.clear();
    if (status != CaptureStatus::None) {
        put_if_wanted(graph, keep(stream.captured.capture->graph));
        for (const size_t index : stream.captured.frontier) {
            stream.last_nodes.push_back(&stream.captured.capture->graph->nodes[index]);
        }
    }
    put_if_wanted(nodes, stream.last_nodes.data());
    put_if_wanted(count, stream.last_nodes.size());
}

// The newest form adds the data of each edge, which is zeros for an ordinary one.
void describe_capture_and_edges(Stream& stream, CaptureStatus& status, unsigned long long* id,
                                Graph** graph, const Node*** nodes, Word** edges, size_t* count) {
    static Word ordinary_edges[1024];
    describe_capture_and_graph(stream, status, id, graph, nodes, count);
    require(stream.last_nodes.size() <= std::size(ordinary_edges), Status::NotSupported);
    put_if_wanted(edges, &ordinary_edges[0]);
}

void get_nodes(const Graph& graph, const Node** nodes, size_t& count) {
    count = nodes != nullptr ? std::min(count, graph.nodes.size()) : graph.nodes.size();
    for (size_t index = 0; nodes != nullptr && index < count; ++index) {
        nodes[index] = &graph.nodes[index];
    }
}

void instantiate(Executable*& executable, const Graph& graph) {
    executable = keep(Executable{graph});
}

void update(Executable& executable, const Graph& graph, Node**, UpdateResult& result) {
    const auto is_alike = [](const Node& one, const Node& other) {
        return one.work.kind == other.work.kind && one.dependencies == other.dependencies;
    };
    const std::deque<Node>& old = executable.graph.nodes;
    const bool fits =
        std::equal(old.begin(), old.end(), graph.nodes.begin(), graph.nodes.end(), is_alike);
    result = fits ? UpdateResult::Success : UpdateResult::TopologyChanged;
    require(fits, Status::GraphExecUpdateFailure);
    executable.graph = graph;
}

} // namespace

COMMON_STREAM_CALL(StreamBeginCapture, begin_capture)
CU_STREAM_CALL(StreamBeginCapture_v2, begin_capture)
COMMON_STREAM_CALL(StreamEndCapture, end_capture)
COMMON_CALL(ThreadExchangeStreamCaptureMode, [](int& mode) { std::swap(mode, capture_mode); })
COMMON_STREAM_CALL(StreamIsCapturing, [](Stream& stream, CaptureStatus& status) {
    describe_capture(stream, status, nullptr);
})

HIP_CALL(StreamGetCaptureInfo, describe_capture)
CUDA_CALL(StreamGetCaptureInfo, describe_capture_and_edges)
VARIANT(StreamGetCaptureInfo, _ptsz)
CU_STREAM_CALL(StreamGetCaptureInfo, describe_capture)
COMMON_STREAM_CALL(StreamGetCaptureInfo_v2, describe_capture_and_graph)

COMMON_CALL(GraphDestroy, destroy<Graph>)
COMMON_CALL(GraphClone, [](Graph*& clone, const Graph& graph) { clone = keep(graph); })
COMMON_CALL(GraphGetNodes, get_nodes)
COMMON_CALL(GraphNodeGetType, [](const Node& node, WorkKind& kind) { kind = node.work.kind; })
COMMON_CALL(GraphKernelNodeGetAttribute, [](const Node& node, int, LaunchAttribute& value) {
    require(node.work.kind == WorkKind::Kernel);
    value = {};
})

// CUDA may put off the destructor of an object that a graph holds. Here it never runs.
COMMON_CALL(UserObjectCreate, [](void*& object, void* data) { object = data; })
COMMON_CALL(UserObjectRetain, do_nothing)
COMMON_CALL(UserObjectRelease, do_nothing)
COMMON_CALL(GraphRetainUserObject, [](Graph&) {})
COMMON_CALL(GraphReleaseUserObject, [](Graph&) {})

COMMON_CALL(GraphInstantiate, instantiate)
COMMON_CALL(GraphInstantiateWithFlags, instantiate)
CU_CALL(GraphInstantiate_v2, instantiate)
COMMON_CALL(GraphExecDestroy, destroy<Executable>)
COMMON_STREAM_CALL(GraphUpload, [](Executable&, Stream&) {})
COMMON_STREAM_CALL(GraphLaunch, launch_graph)

DRIVER_CALL(GraphExecUpdate, update)
CUDA_CALL(GraphExecUpdate, [](Executable& executable, const Graph& graph, UpdateReport& outcome) {
    outcome = {};
    update(executable, graph, nullptr, outcome.result);
})
CU_CALL(GraphExecUpdate_v2, like::cudaGraphExecUpdate)

#ifndef HAZARD_HIP
COMMON_STREAM_CALL(StreamGetCaptureInfo_v3, describe_capture_and_edges)
COMMON_STREAM_CALL(GraphInstantiateWithParams,
                   [](Executable*& executable, const Graph& graph, InstantiateParameters& how) {
                       how.result = 0;
                       instantiate(executable, graph);
                   })
#endif

} // namespace hazard::standin
