// Capture, and the launch of what was captured.
#pragma once

#include "recorder/cuda_hip/hooks/callbacks.h"
#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {

// Writes the events of one launch.
class Replay {
  public:
    Replay(Recorder& recorder, const RuntimeCall& call)
        : recorder_(recorder), executable_(recorder.graphs.executables[call.words[0]]),
          stream_(call.stream(recorder, 1)), origin_(call.origin(Operation::GraphReplay)) {}

    void run() {
        if (recorder_.graphs.is_capturing(stream_)) {
            recorder_.spool.gap(gaps::kGraphs,
                                "a graph that is launched inside a capture is not checked");
            return;
        }
        const CapturedGraph& graph = executable_.graph;
        const EventNumber start = commit_bound(Operation::GraphReplay);
        if (graph.may_have_kernels()) {
            allow_unnamed_writes(recorder_, {stream_.id, start}, {});
        }
        if (!graph.is_captured) {
            recorder_.spool.gap(gaps::kGraphs, "a graph that was not made by stream capture was "
                                               "launched; its accesses are not checked");
        } else if (graph.has_effects) {
            for (const GraphNode& node : graph.nodes) {
                replay(node, lane(node.lane));
            }
        }
        // The accesses are pending when their memory is found to be gone, which makes a conflict.
        for (const auto& [ender, accesses] : gone_) {
            recorder_.note_gone(accesses, ender, *origin_.function);
        }
        commit_bound(Operation::GraphReplayEnd);
    }

    // For a ggml graph. Its steps conflict in the same ways at each launch, so one is enough.
    void run_steps_once() {
        if (std::exchange(executable_.graph.has_steps, false) &&
            recorder_.graphs.is_as_captured(executable_) &&
            !recorder_.graphs.is_capturing(stream_)) {
            for (const GraphNode& node : executable_.graph.nodes) {
                if (node.callback == nullptr) {
                    replay(node, lane(node.lane));
                }
            }
        }
    }

  private:
    GpuEventId assigned(GpuEventId& id) {
        return id != 0 ? id : id = recorder_.queues.new_gpu_event_id();
    }

    EventNumber commit_bound(Operation operation) {
        Work bound{operation, Form::Single, &stream_};
        bound.gpu_event = assigned(executable_.id);
        return recorder_.commit(bound, origin_);
    }

    Queue& lane(std::size_t index) {
        while (executable_.branches.size() < index) {
            executable_.branches.push_back(&recorder_.streams.add_branch(stream_));
        }
        return index == 0 ? stream_ : *executable_.branches[index - 1];
    }

    GpuEvent& event_of(const GraphNode& node) {
        GpuEvent& event = node.external != nullptr ? recorder_.queues.gpu_event(node.external)
                                                   : executable_.forks[node.fork];
        assigned(event.id);
        return event;
    }

    void replay(const GraphNode& node, Queue& queue) {
        if (node.operation == Operation::EventRecord) {
            recorder_.record_gpu_event(&queue, event_of(node), origin_);
        } else if (node.operation == Operation::EventWait) {
            recorder_.wait_for_gpu_event(queue, event_of(node), origin_);
        } else if (node.callback != nullptr) {
            announce(recorder_, *node.callback, queue, origin_);
        } else if (recorder_.graphs.is_outdated(node)) {
            recorder_.spool.gap(gaps::kGraphs, "the program edits the nodes of graphs, so what was "
                                               "captured of them is not checked");
        } else if (node.operation == Operation::GraphStep) {
            note_step(recorder_, queue, node.spans, node.launch, *origin_.function, &node.stack);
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
                Access access = access_to_gone(span, lifetime->buffer);
                recorder_.commit({node.operation, &queue, {access}}, origin_);
                access.mode = Mode::Free;
                gone_[lifetime->ender].push_back(access);
            } else {
                living.push_back(span);
            }
        }
        Work work{node.operation, &queue, accesses_of(recorder_, living)};
        work.launch = living.size() == node.spans.size() ? &node.launch : nullptr;
        recorder_.watch.exclude_written_by_kernel(work.accesses);
        recorder_.commit(work, origin_);
    }

    // Of a range that is only a bound, the first byte is what a pointer surely names. An address
    // inside a struct may be a leftover that the kernel never uses, so that is only possible.
    Access access_to_gone(const Span& span, TrackedBuffer buffer) {
        buffer.id = buffer.allocation;
        recorder_.buffers.define(buffer);
        const bool is_certain = !span.may_be_no_pointer;
        const std::uint64_t length = span.exact || !is_certain ? span.length : 1;
        return {{buffer.place_at(span.address, length).range}, span.mode, is_certain, span.name};
    }

    Recorder& recorder_;
    Executable& executable_;
    Queue& stream_;
    Origin origin_;
    std::map<SavedStack, Accesses> gone_; // By what ended the memory.
};

// Inside a ggml graph it is one more launch: ggml knows the accesses better than the nodes do.
inline void launch_inside_ggml(RuntimeCall& call) {
    bool has_steps = false;
    if (GgmlCallScope* ggml_call = GgmlCallScope::current()) {
        with_recorder([&](Recorder& recorder) {
            Executable& executable = recorder.graphs.executables[call.words[0]];
            ggml_call->expect_replay(recorder, executable);
            has_steps = executable.graph.has_steps;
        });
    }
    forward_step(call, {call.words[1]});
    if (has_steps && call.has_succeeded()) {
        with_recorder([&](Recorder& recorder) { Replay(recorder, call).run_steps_once(); });
    }
}

inline void launch_graph(RuntimeCall& call) {
    if (is_inside_ggml()) {
        launch_inside_ggml(call);
        return;
    }
    // A callback can run before the launch returns, so a graph with one is recorded ahead.
    bool is_recorded = false;
    with_recorder([&](Recorder& recorder) {
        const CapturedGraph& graph = recorder.graphs.executables[call.words[0]].graph;
        if (graph.may_have_kernels()) {
            expect_unnamed_writes(recorder, {});
            recorder.spool.flush_if_durable();
        }
        for (const GraphNode& node : graph.nodes) {
            recorder.prepare({node.operation, nullptr, accesses_of(recorder, node.spans)});
        }
        if ((is_recorded = graph.has_callbacks)) {
            Replay(recorder, call).run();
        }
    });
    if (!is_recorded) {
        call.forward_then([&](Recorder& recorder) { Replay(recorder, call).run(); });
    } else if (!forward_submission(call)) {
        state_gap(gaps::kGraphs, "a launch that failed is recorded as if it had not");
    }
}

inline void begin_capture(Recorder& recorder, const RuntimeCall& call) {
    recorder.graphs.begin_capture(call.stream(recorder, 0));
    forget_handles();
}

// A capture that has been invalidated fails here, and is over all the same.
inline void end_capture(RuntimeCall& call) {
    const Word graph = call.forward() && call.words[1] != 0 ? call.result(1) : 0;
    with_recorder(
        [&](Recorder& recorder) { recorder.graphs.end_capture(call.stream(recorder, 0), graph); });
    forget_handles();
}

inline void clone_graph(Recorder& recorder, const RuntimeCall& call) {
    recorder.graphs.graphs[call.result(0)] = recorder.graphs.graphs[call.words[1]];
}

inline void destroy_graph(Recorder& recorder, const RuntimeCall& call) {
    recorder.graphs.graphs.erase(call.words[0]);
    recorder.lifetimes.forget_unused();
}

inline void edit_node(Recorder& recorder, const RuntimeCall&, Edited nodes) {
    recorder.graphs.edited = std::max(recorder.graphs.edited, nodes);
}

inline void remove_executable(Recorder& recorder, Word handle) {
    for (const Queue* branch : recorder.graphs.executables[handle].branches) {
        recorder.close_queue(branch->id);
    }
    recorder.graphs.executables.erase(handle);
    recorder.lifetimes.forget_unused();
}

inline void instantiate_graph(Recorder& recorder, const RuntimeCall& call) {
    remove_executable(recorder, call.result(0));
    recorder.graphs.executables[call.result(0)].graph = recorder.graphs.graphs[call.words[1]];
}

inline void update_executable(Recorder& recorder, const RuntimeCall& call) {
    Executable& executable = recorder.graphs.executables[call.words[0]];
    executable.graph = recorder.graphs.graphs[call.words[1]];
    executable.ggml_footprint = nullptr;
}

inline void destroy_executable(Recorder& recorder, const RuntimeCall& call) {
    remove_executable(recorder, call.words[0]);
}

} // namespace hazard::runtime
