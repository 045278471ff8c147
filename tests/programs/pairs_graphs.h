// Stream capture and graph launches.
#pragma once

#include "pairs.h"

using Graph = GPU(Graph_t);
using Executable = GPU(GraphExec_t);

template <class Calls> Graph captured(Stream stream, Calls calls) {
    Graph graph = nullptr;
    MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
    calls();
    MUST(GPU(StreamEndCapture)(stream, &graph));
    return graph;
}

template <class Calls> Executable instantiated(Stream stream, Calls calls) {
    const Graph graph = captured(stream, calls);
    Executable executable = nullptr;
    MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
    MUST(GPU(GraphDestroy)(graph));
    return executable;
}

inline void launch(Executable executable, Stream stream) {
    MUST(GPU(GraphLaunch)(executable, stream));
}

PROGRAM(capture) {
    const Executable upload = instantiated(rig.one, [&] { rig.upload(rig.one); });
    rig.store();
    launch(upload, rig.two);
    rig.wait_if_fixed(rig.two);
    rig.store();
}

PROGRAM(fork_join) {
    const Executable forked = instantiated(rig.one, [&] {
        order(rig.one, rig.two);
        fill(rig.device, rig.one);
        rig.order_if_fixed(rig.one, rig.two);
        fill(rig.device, rig.two);
        order(rig.two, rig.one);
    });
    launch(forked, rig.one);
    launch(forked, rig.one);
    fill(rig.device, rig.one);
}

// Fixed, the graph waits for an event from outside.
PROGRAM(external_events) {
    constexpr unsigned kExternal = 1;
    const Event event = new_event();
    const Executable writer = instantiated(rig.one, [&] {
        if (rig.fixed) {
            MUST(GPU(StreamWaitEvent)(rig.one, event, kExternal));
        }
        fill(rig.device, rig.one);
    });
    fill(rig.device, rig.two);
    MUST(GPU(EventRecord)(event, rig.two));
    launch(writer, rig.one);
}

PROGRAM(graph_launch) {
    const Executable writer = instantiated(rig.one, [&] { fill(rig.device, rig.one); });
    fill(rig.device, rig.two);
    launch(writer, rig.fixed ? rig.two : rig.one);
}

PROGRAM(launches_as_ordered) {
    const Executable writer = instantiated(rig.one, [&] { fill(rig.device, rig.one); });
    launch(writer, rig.one);
    launch(writer, rig.two);
}

// Fixed, the update moves the graph off the memory that the other stream writes.
PROGRAM(graph_update) {
    const Executable writer =
        instantiated(rig.one, [&] { fill(rig.fixed ? rig.device : rig.other_device, rig.one); });
    const Graph moved =
        captured(rig.one, [&] { fill(rig.fixed ? rig.other_device : rig.device, rig.one); });
#ifdef CUDART_VERSION
    cudaGraphExecUpdateResultInfo result;
    MUST(cudaGraphExecUpdate(writer, moved, &result));
#else
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    MUST(hipGraphExecUpdate(writer, moved, &culprit, &result));
#endif
    fill(rig.device, rig.two);
    launch(writer, rig.one);
}

// The download into the upload's source is the device's write, not the host's.
PROGRAM(round_trip) {
    MUST(GPU(Memset)(rig.other_device, 7, kSize));
    wait_for(kLegacy);
    const Executable trip = instantiated(rig.one, [&] {
        rig.upload(rig.one);
        copy(rig.pinned, rig.other_device, rig.one);
        copy(rig.device, rig.other_pinned, rig.one);
    });
    launch(trip, rig.one);
    rig.wait_if_fixed(rig.one);
    ++rig.other_pinned[0];
}

// Fixed, the store is made by a callback in the graph, ahead of the upload.
PROGRAM(callback_in_graph) {
    const Executable upload = instantiated(rig.one, [&] {
        if (rig.fixed) {
            MUST(GPU(LaunchHostFunc)(
                rig.one, [](void* data) { static_cast<Rig*>(data)->store(); }, &rig));
        }
        rig.upload(rig.one);
    });
    launch(upload, rig.one);
    if (!rig.fixed) {
        rig.store();
    }
}
