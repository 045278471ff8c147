// Capturing, instantiating, updating and launching graphs.
#include <algorithm>

#include "sim/runtime/api/api.h"
#include "sim/runtime/core/capture.h"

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

thread_local int capture_mode = 0;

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

void capture_on(Runtime& runtime, Handle handle) {
    Stream& stream = runtime.stream(handle);
    require(!runtime.streams.is_legacy(stream), Status::StreamCaptureUnsupported);
    begin_capture(stream);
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

COMMON_STREAM_CALL(StreamBeginCapture, (Handle stream), { capture_on(runtime, stream); })
CU_STREAM_CALL(StreamBeginCapture_v2, (Handle stream), { capture_on(runtime, stream); })

COMMON_STREAM_CALL(StreamEndCapture, (Handle stream, Handle* graph), {
    at(graph) = nullptr;
    *graph = runtime.graphs.add(end_capture(runtime.stream(stream)));
})

COMMON_STREAM_CALL(StreamIsCapturing, (Handle stream, CaptureStatus* status),
                   { describe_capture(runtime.stream(stream), status, nullptr); })

// The longer form can also ask for the graph so far, in order to edit it.
#define CAPTURE_INFO_WITH_GRAPH(DEFINER, name)                                                     \
    DEFINER(name,                                                                                  \
            (Handle stream, CaptureStatus * status, unsigned long long* id, Handle* graph,         \
             Handle** nodes),                                                                      \
            {                                                                                      \
                describe_capture(runtime.stream(stream), status, id);                              \
                require(*status == CaptureStatus::None || (graph == nullptr && nodes == nullptr),  \
                        Status::NotSupported);                                                     \
            })

CAPTURE_INFO_WITH_GRAPH(COMMON_STREAM_CALL, StreamGetCaptureInfo_v2)
#ifdef HAZARD_HIP
STREAM_CALL(StreamGetCaptureInfo, (Handle stream, CaptureStatus* status, unsigned long long* id),
            { describe_capture(runtime.stream(stream), status, id); })
#else
CU_STREAM_CALL(StreamGetCaptureInfo, (Handle stream, CaptureStatus* status, unsigned long long* id),
               { describe_capture(runtime.stream(stream), status, id); })
CAPTURE_INFO_WITH_GRAPH(STREAM_CALL, StreamGetCaptureInfo)
CAPTURE_INFO_WITH_GRAPH(COMMON_STREAM_CALL, StreamGetCaptureInfo_v3)
#endif

COMMON_CALL(ThreadExchangeStreamCaptureMode, (int* mode), { std::swap(at(mode), capture_mode); })

COMMON_CALL(GraphDestroy, (Handle graph), { runtime.graphs.remove(graph); })
COMMON_CALL(GraphClone, (Handle * clone, Handle graph),
            { at(clone) = runtime.graphs.add(runtime.graphs[graph]); })

COMMON_CALL(GraphGetNodes, (Handle graph, const Node** nodes, std::size_t* count), {
    const std::vector<Node>& all = runtime.graphs[graph].nodes;
    at(count) = nodes != nullptr ? std::min(at(count), all.size()) : all.size();
    for (std::size_t index = 0; nodes != nullptr && index < *count; ++index) {
        nodes[index] = &all[index];
    }
})

COMMON_CALL(GraphNodeGetType, (const Node* node, WorkKind* kind),
            { at(kind) = at(node).work.kind; })

COMMON_CALL(GraphKernelNodeGetAttribute, (const Node* node, int, LaunchAttribute* value), {
    require(at(node).work.kind == WorkKind::Kernel);
    at(value) = {};
})

COMMON_CALL(GraphInstantiate, (Handle * executable, Handle graph),
            { instantiate(runtime, executable, graph); })
COMMON_CALL(GraphInstantiateWithFlags, (Handle * executable, Handle graph),
            { instantiate(runtime, executable, graph); })

CU_CALL(GraphInstantiate_v2, (Handle * executable, Handle graph),
        { instantiate(runtime, executable, graph); })

DRIVER_CALL(GraphExecUpdate, , (Handle executable, Handle graph, Handle*, UpdateResult* result),
            { update(runtime.executables[executable], runtime.graphs[graph], at(result)); })

#ifndef HAZARD_HIP
COMMON_STREAM_CALL(GraphInstantiateWithParams,
                   (Handle * executable, Handle graph, InstantiateParameters* parameters), {
                       at(parameters).result = 0;
                       instantiate(runtime, executable, graph);
                   })

CALL(GraphExecUpdate, (Handle executable, Handle graph, UpdateReport* report),
     { update(runtime.executables[executable], runtime.graphs[graph], (at(report) = {}).result); })
CU_CALL(GraphExecUpdate_v2, (Handle executable, Handle graph, UpdateReport* report), {
    update(runtime.executables[executable], runtime.graphs[graph], (at(report) = {}).result);
})
#endif

COMMON_CALL(GraphExecDestroy, (Handle executable), { runtime.executables.remove(executable); })

COMMON_STREAM_CALL(GraphUpload, (Handle executable, Handle stream), {
    runtime.executables.share(executable);
    runtime.stream(stream);
})

COMMON_STREAM_CALL(GraphLaunch, (Handle executable, Handle stream), {
    runtime.streams.launch(runtime.stream(stream), runtime.executables[executable]);
})

} // namespace hazard::standin
