// Capture, and the launch of what was captured.
#include "recorder/meaning.h"
#include "recorder/runtime/hooks.h"
#include "recorder/runtime/work.h"

namespace hazard::runtime {
namespace {

bool is_outdated(const Recorder& recorder, const GraphNode& node) {
    return node.operation == Operation::KernelLaunch && recorder.graphs.kernels_were_edited();
}

// Writes the events of one launch.
class Replay {
  public:
    Replay(Recorder& recorder, Executable& executable, Queue& stream, const Origin& origin)
        : recorder_(recorder), executable_(executable), stream_(stream), origin_(origin) {}

    void run() {
        if (executable_.id == 0) {
            executable_.id = recorder_.queues.new_gpu_event_id();
        }
        const EventNumber start = commit_bound(Operation::GraphReplay);
        if (executable_.graph == nullptr || executable_.graph->has_kernels) {
            allow_unknown_writes(recorder_, {stream_.id, start});
        }
        if (executable_.graph == nullptr) {
            recorder_.spool.gap(gaps::kGraphs, "a graph that was not made by stream capture was "
                                               "launched; its accesses are not checked");
        } else if (executable_.graph->has_effects()) {
            for (const GraphNode& node : executable_.graph->nodes) {
                replay(node);
            }
        }
        commit_bound(Operation::GraphReplayEnd);
    }

  private:
    EventNumber commit_bound(Operation operation) {
        Work bound{operation, Form::Single, &stream_};
        bound.gpu_event = executable_.id;
        return recorder_.commit(bound, origin_);
    }

    Queue& lane(std::size_t index) {
        while (executable_.branches.size() < index) {
            executable_.branches.push_back(&recorder_.streams.add_branch(stream_));
        }
        return index == 0 ? stream_ : *executable_.branches[index - 1];
    }

    GpuEvent& event_of(const GraphNode& node) {
        if (node.external != nullptr) {
            return recorder_.queues.gpu_event(node.external);
        }
        GpuEvent& fork = executable_.forks[node.fork];
        if (fork.id == 0) {
            fork.id = recorder_.queues.new_gpu_event_id();
        }
        return fork;
    }

    void replay(const GraphNode& node) {
        Queue& queue = lane(node.lane);
        if (node.operation == Operation::EventRecord) {
            recorder_.record_gpu_event(&queue, event_of(node), origin_);
        } else if (node.operation == Operation::EventWait) {
            recorder_.wait_for_gpu_event(queue, event_of(node), origin_);
        } else if (is_outdated(recorder_, node)) {
            recorder_.spool.gap(gaps::kGraphs,
                                "the program edits kernel nodes, so the arguments of "
                                "its captured kernels are not checked");
        } else {
            Work work{node.operation, &queue, resolve_spans(recorder_, node.spans)};
            // A callback among the nodes may fill what the others read.
            work.progress =
                executable_.graph->has_callbacks ? Progress::HostSideDone : Progress::Pending;
            recorder_.watch.exclude_written(work.accesses);
            recorder_.commit(work, origin_);
        }
    }

    Recorder& recorder_;
    Executable& executable_;
    Queue& stream_;
    const Origin& origin_;
};

void remove_executable(Recorder& recorder, Word handle) {
    for (const Queue* branch : recorder.graphs.executable(handle).branches) {
        recorder.close_queue(branch->id);
    }
    recorder.graphs.remove_executable(handle);
}

void prepare_launch(Recorder& recorder, const Executable& executable) {
    if (executable.graph == nullptr || executable.graph->has_kernels) {
        expect_unknown_writes(recorder);
    }
    if (executable.graph != nullptr) {
        for (const GraphNode& node : executable.graph->nodes) {
            recorder.prepare({node.operation, nullptr, resolve_spans(recorder, node.spans)});
        }
    }
}

} // namespace

void begin_capture(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.graphs.begin_capture(call.stream(recorder, call.words[0]));
    });
    forget_handles();
}

// A capture that has been invalidated fails here, and is over all the same.
void end_capture(RuntimeCall& call) {
    const Word graph = call.forward() && call.words[1] != 0 ? call.result(1) : 0;
    with_recorder([&](Recorder& recorder) {
        recorder.graphs.end_capture(call.stream(recorder, call.words[0]), graph);
    });
    forget_handles();
}

void instantiate_graph(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        remove_executable(recorder, call.result(0));
        recorder.graphs.load(call.result(0), call.words[1]);
    });
}

void update_executable(RuntimeCall& call) {
    call.forward_then(
        [&](Recorder& recorder) { recorder.graphs.load(call.words[0], call.words[1]); });
}

void edit_kernel_node(RuntimeCall& call) {
    call.forward_then([](Recorder& recorder) { recorder.graphs.distrust_kernels(); });
}

void launch_graph(RuntimeCall& call) {
    // Inside a ggml graph it is one more launch: ggml knows the accesses better than the nodes do.
    if (CallScope::is_open()) {
        launch(call, 1);
        return;
    }
    with_recorder([&](Recorder& recorder) {
        prepare_launch(recorder, recorder.graphs.executable(call.words[0]));
    });
    call.forward_then([&](Recorder& recorder) {
        Queue& stream = call.stream(recorder, call.words[1]);
        if (recorder.graphs.is_capturing(stream)) {
            recorder.spool.gap(gaps::kGraphs,
                               "a graph that is launched inside a capture is not checked");
            return;
        }
        const Origin origin = call.origin(Operation::GraphReplay);
        Replay(recorder, recorder.graphs.executable(call.words[0]), stream, origin).run();
    });
}

void destroy_graph(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) { recorder.graphs.remove_graph(call.words[0]); });
    call.forward();
}

void destroy_executable(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) { remove_executable(recorder, call.words[0]); });
    call.forward();
}

} // namespace hazard::runtime
