// Capturing, instantiating, updating and launching graphs.
#include <algorithm>

#include "standin/api/api.h"
#include "standin/core/capture.h"

namespace hazard::standin {
namespace {

enum class CaptureStatus : int { None, Active, Invalidated };
enum class UpdateResult : int { Success = 0, TopologyChanged = 2 };

struct UpdateReport {
    UpdateResult result;
    Handle node, from_node;
};

using LaunchAttribute = std::array<std::byte, 64>;

struct InstantiateParameters {
    unsigned long long flags;
    Handle upload_stream, error_node;
    int result;
};

void describe_capture(const Stream& stream, CaptureStatus* status, unsigned long long* id) {
    at(status) = CaptureStatus::None;
    if (stream.captured.active()) {
        const Capture& capture = *stream.captured.capture;
        *status = capture.invalidated ? CaptureStatus::Invalidated : CaptureStatus::Active;
        if (id != nullptr) {
            *id = capture.id;
        }
    }
}

void instantiate(Runtime& runtime, Handle* executable, Handle graph) {
    require(executable != nullptr);
    *executable = runtime.executables.add({runtime.graphs[graph]});
}

void update(Executable& executable, const Graph& graph, UpdateResult& result) {
    const bool fits = same_topology(executable.graph, graph);
    result = fits ? UpdateResult::Success : UpdateResult::TopologyChanged;
    require(fits, Status::GraphExecUpdateFailure);
    executable.graph = graph;
}

} // namespace

STREAM_CALL(StreamBeginCapture, (Handle handle, int), {
    Stream& stream = runtime.stream(handle);
    require(!runtime.streams.is_legacy(stream), Status::StreamCaptureUnsupported);
    begin_capture(stream);
})

STREAM_CALL(StreamEndCapture, (Handle stream, Handle* graph), {
    at(graph) = nullptr;
    *graph = runtime.graphs.add(end_capture(runtime.stream(stream)));
})

STREAM_CALL(StreamIsCapturing, (Handle stream, CaptureStatus* status),
            { describe_capture(runtime.stream(stream), status, nullptr); })

// The longer form can also ask for the graph so far, in order to edit it.
#define CAPTURE_INFO_WITH_GRAPH(name)                                                              \
    STREAM_CALL(name,                                                                              \
                (Handle stream, CaptureStatus * status, unsigned long long* id, Handle* graph,     \
                 Handle** nodes),                                                                  \
                {                                                                                  \
                    describe_capture(runtime.stream(stream), status, id);                          \
                    require(*status == CaptureStatus::None ||                                      \
                                (graph == nullptr && nodes == nullptr),                            \
                            Status::NotSupported);                                                 \
                })

CAPTURE_INFO_WITH_GRAPH(StreamGetCaptureInfo_v2)
#ifdef HAZARD_HIP
STREAM_CALL(StreamGetCaptureInfo, (Handle stream, CaptureStatus* status, unsigned long long* id),
            { describe_capture(runtime.stream(stream), status, id); })
#else
CAPTURE_INFO_WITH_GRAPH(StreamGetCaptureInfo)
CAPTURE_INFO_WITH_GRAPH(StreamGetCaptureInfo_v3)
#endif

CALL(ThreadExchangeStreamCaptureMode, (int* mode), {
    static thread_local int current = 0;
    std::swap(at(mode), current);
})

CALL(GraphDestroy, (Handle graph), { runtime.graphs.remove(graph); })
CALL(GraphClone, (Handle * clone, Handle graph),
     { at(clone) = runtime.graphs.add(runtime.graphs[graph]); })

CALL(GraphGetNodes, (Handle graph, const Node** nodes, std::size_t* count), {
    const std::vector<Node>& all = runtime.graphs[graph].nodes;
    at(count) = nodes != nullptr ? std::min(at(count), all.size()) : all.size();
    for (std::size_t index = 0; nodes != nullptr && index < *count; ++index) {
        nodes[index] = &all[index];
    }
})

CALL(GraphNodeGetType, (const Node* node, WorkKind* kind), { at(kind) = at(node).work.kind; })

CALL(GraphKernelNodeGetAttribute, (const Node* node, int, LaunchAttribute* value), {
    require(at(node).work.kind == WorkKind::Kernel);
    at(value) = {};
})

CALL(GraphInstantiate, (Handle * executable, Handle graph),
     { instantiate(runtime, executable, graph); })
CALL(GraphInstantiateWithFlags, (Handle * executable, Handle graph),
     { instantiate(runtime, executable, graph); })

#ifdef HAZARD_HIP
CALL(GraphExecUpdate, (Handle executable, Handle graph, Handle*, UpdateResult* result),
     { update(runtime.executables[executable], runtime.graphs[graph], at(result)); })
#else
STREAM_CALL(GraphInstantiateWithParams,
            (Handle * executable, Handle graph, InstantiateParameters* parameters), {
                at(parameters).result = 0;
                instantiate(runtime, executable, graph);
            })

CALL(GraphExecUpdate, (Handle executable, Handle graph, UpdateReport* report), {
    at(report) = {};
    update(runtime.executables[executable], runtime.graphs[graph], report->result);
})
#endif

CALL(GraphExecDestroy, (Handle executable), { runtime.executables.remove(executable); })

STREAM_CALL(GraphUpload, (Handle executable, Handle stream), {
    runtime.executables.share(executable);
    runtime.stream(stream);
})

STREAM_CALL(GraphLaunch, (Handle executable, Handle stream),
            { runtime.streams.launch(runtime.stream(stream), runtime.executables[executable]); })

} // namespace hazard::standin
