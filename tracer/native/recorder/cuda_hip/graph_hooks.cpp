// Capture, and the launch of what was captured.
#include "recorder/cuda_hip/callback_hooks.h"
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/work.h"
#include "recorder/ggml/call_scope.h"

namespace hazard::runtime {
namespace {

// Of a range that is only a bound, the first byte is what a pointer surely names.
Access access_to_gone(const Span& span, const TrackedBuffer& buffer) {
    const bool is_certain = !span.may_be_no_pointer;
    const std::uint64_t length = span.exact || !is_certain ? span.length : 1;
    return {{buffer.place_at(span.address, length).range}, span.mode, is_certain, span.name};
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
        // The accesses are pending when their memory is found to be gone, which makes a conflict.
        for (const auto& [ender, accesses] : gone_) {
            recorder_.note_gone(accesses, ender, *origin_.function);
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
        } else if (node.callback != nullptr) {
            announce_captured(recorder_, *node.callback, queue, origin_);
        } else if (recorder_.graphs.is_outdated(node)) {
            recorder_.spool.gap(gaps::kGraphs, "the program edits the nodes of graphs, so what was "
                                               "captured of them is not checked");
        } else {
            replay_work(node, queue);
        }
    }

    void replay_work(const GraphNode& node, Queue& queue) {
        Spans living;
        for (std::size_t index = 0; index < node.spans.size(); ++index) {
            const Span& span = node.spans[index];
            const Lifetime* lifetime = node.lifetimes[index].get();
            if (lifetime != nullptr && recorder_.lifetimes.is_gone(*lifetime, span.address)) {
                replay_on_gone_memory(node, queue, span, *lifetime);
            } else {
                living.push_back(span);
            }
        }
        Work work{node.operation, &queue, resolve_spans(recorder_, living)};
        recorder_.watch.exclude_written(work.accesses);
        recorder_.commit(work, origin_);
    }

    void replay_on_gone_memory(const GraphNode& node, Queue& queue, const Span& span,
                               const Lifetime& lifetime) {
        TrackedBuffer buffer = lifetime.buffer;
        buffer.id = buffer.allocation;
        recorder_.buffers.define(buffer);
        Access access = access_to_gone(span, buffer);
        recorder_.commit({node.operation, &queue, {access}}, origin_);
        access.mode = Mode::Free;
        gone_[lifetime.ender].push_back(access);
    }

    Recorder& recorder_;
    Executable& executable_;
    Queue& stream_;
    const Origin& origin_;
    std::map<SavedStack, Accesses> gone_; // By what ended the memory.
};

void remove_executable(Recorder& recorder, Word handle) {
    for (const Queue* branch : recorder.graphs.executable(handle).branches) {
        recorder.close_queue(branch->id);
    }
    recorder.graphs.remove_executable(handle);
    recorder.lifetimes.forget_unused();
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

void record_launch(Recorder& recorder, const RuntimeCall& call) {
    Queue& stream = call.stream(recorder, call.words[1]);
    if (recorder.graphs.is_capturing(stream)) {
        recorder.spool.gap(gaps::kGraphs,
                           "a graph that is launched inside a capture is not checked");
        return;
    }
    const Origin origin = call.origin(Operation::GraphReplay);
    Replay(recorder, recorder.graphs.executable(call.words[0]), stream, origin).run();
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

void clone_graph(RuntimeCall& call) {
    call.forward_then(
        [&](Recorder& recorder) { recorder.graphs.clone_graph(call.result(0), call.words[1]); });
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

void edit_node(RuntimeCall& call, Edited nodes) {
    call.forward_then([&](Recorder& recorder) { recorder.graphs.distrust(nodes); });
}

void launch_graph(RuntimeCall& call) {
    // Inside a ggml graph it is one more launch: ggml knows the accesses better than the nodes do.
    if (CallScope::is_open()) {
        launch(call, 1);
        return;
    }
    // A callback can run before the launch returns, so a graph with one is recorded ahead.
    bool has_callbacks = false;
    with_recorder([&](Recorder& recorder) {
        const Executable& executable = recorder.graphs.executable(call.words[0]);
        prepare_launch(recorder, executable);
        has_callbacks = executable.graph != nullptr && executable.graph->has_callbacks;
        if (has_callbacks) {
            record_launch(recorder, call);
        }
    });
    if (!has_callbacks) {
        call.forward_then([&](Recorder& recorder) { record_launch(recorder, call); });
    } else if (!forward_submission(call)) {
        state_gap(gaps::kGraphs, "a launch that failed is recorded as if it had not");
    }
}

void destroy_graph(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) {
        recorder.graphs.remove_graph(call.words[0]);
        recorder.lifetimes.forget_unused();
    });
    call.forward();
}

void destroy_executable(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) { remove_executable(recorder, call.words[0]); });
    call.forward();
}

} // namespace hazard::runtime
