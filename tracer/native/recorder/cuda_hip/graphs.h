// Stream captures, and the graphs and executables that are made of them.
//
// A captured call does nothing. Its accesses are replayed at each launch, as ordinary events on
// the launch stream and on one extra queue for each forked branch.
#pragma once

#include <list>

#include "recorder/core/queues.h"
#include "recorder/cuda_hip/lifetimes.h"

namespace hazard {

// Bytes by address, which is all that a graph may keep: its buffers can be freed and reused.
struct Span {
    const char* address;
    std::uint64_t length;
    Mode mode;
    Side side;
    bool exact = true;
    std::string_view name = "";
    // With a stride, it is only the first `width` bytes of each stride of its length.
    std::uint64_t width = 0;
    std::uint64_t stride = 0;
    bool may_be_no_pointer = false; // Its address was found among the bytes of a struct.
};

using Spans = SmallVector<Span, 2>;

struct GraphFootprint;
struct HostCallback;

struct GraphNode {
    Operation operation;
    std::size_t fork = 0;           // For a record and its waits: the record's place in the graph.
    const void* external = nullptr; // Or a real event that they name.
    HostCallback* callback = nullptr;
    Spans spans = {};
    kernels::Launched launch = {};
    SavedStack stack = {};                                 // For a step of a ggml graph.
    std::vector<std::shared_ptr<Lifetime>> lifetimes = {}; // For each span. Some are null.
    std::size_t lane = 0; // Which of the capture's streams it was given to; 0 is the origin.
};

struct CapturedGraph {
    bool is_captured = false;     // Nothing is known of one that was built node by node.
    std::vector<GraphNode> nodes; // Kernels with no known access are not kept.
    bool has_kernels = false;
    bool has_callbacks = false;
    bool has_steps = false;   // Of a ggml graph, which have not been replayed yet.
    bool has_effects = false; // Whether a launch has anything to replay.

    bool may_have_kernels() const { return has_kernels || !is_captured; }
};

struct Executable {
    CapturedGraph graph;
    GpuEventId id = 0;
    std::vector<Queue*> branches;
    std::unordered_map<std::size_t, GpuEvent> forks;
    // Of the ggml graph that it was launched for. Null once it has been updated.
    std::shared_ptr<GraphFootprint> ggml_footprint;
};

enum class Edited { Nothing, Kernels, AnyNode };

class GraphTable {
  public:
    explicit GraphTable(LifetimeTable& lifetimes) : lifetimes_(lifetimes) {}

    void begin_capture(const Queue& stream) {
        captures_.push_back({{&stream}});
        captures_.back().graph.is_captured = true;
    }

    // `graph` is 0 if the capture has failed.
    void end_capture(const Queue& stream, Word graph) {
        const auto capture = capture_of(stream);
        if (capture != captures_.end() && capture->lane_of(stream) == 0) {
            if (graph != 0) {
                graphs[graph] = std::move(capture->graph);
            }
            captures_.erase(capture);
        }
    }

    bool is_capturing(const Queue& stream) {
        return !captures_.empty() && capture_of(stream) != captures_.end();
    }

    // The stream must be capturing.
    void add_node(const Queue& stream, GraphNode node) {
        Capture& capture = *capture_of(stream);
        CapturedGraph& graph = capture.graph;
        for (const Span& span : node.spans) {
            if (node.operation != Operation::GraphStep) {
                node.lifetimes.push_back(lifetimes_.follow(span.address, span.length, span.side));
            }
        }
        node.lane = capture.lane_of(stream);
        const bool has_effect =
            !node.spans.empty() || node.external || node.callback || node.launch.kernel;
        graph.has_effects |= has_effect;
        graph.has_kernels |= node.operation == Operation::KernelLaunch;
        graph.has_steps |= node.operation == Operation::GraphStep;
        graph.has_callbacks |= node.callback != nullptr;
        if (has_effect || node.operation == Operation::EventRecord ||
            node.operation == Operation::EventWait) {
            graph.nodes.push_back(std::move(node));
        }
    }

    // These three return false, and add no node, unless the call belongs to a capture.
    bool capture_work(const Queue& stream, Operation operation, const Spans& spans,
                      const kernels::Launched* launch = nullptr) {
        const bool is_captured = is_capturing(stream);
        if (is_captured) {
            add_node(stream, {operation, 0, nullptr, nullptr, spans,
                              launch != nullptr ? *launch : kernels::Launched{}});
        }
        return is_captured;
    }

    bool capture_record(const Queue& stream, const void* event, bool is_external) {
        forget_event(event);
        if (!is_capturing(stream)) {
            return false;
        }
        Capture& capture = *capture_of(stream);
        const std::size_t place = capture.graph.nodes.size();
        if (!is_external) {
            capture.records[event] = place;
        }
        add_node(stream, {Operation::EventRecord, place, is_external ? event : nullptr});
        return true;
    }

    // A wait for a captured event draws its stream into that capture.
    bool capture_wait(const Queue& stream, const void* event, bool is_external) {
        for (Capture& capture : captures_) {
            if (!is_external && capture.records.count(event) != 0) {
                if (!is_capturing(stream)) {
                    capture.lanes.push_back(&stream);
                }
                add_node(stream, {Operation::EventWait, capture.records[event]});
                return true;
            }
        }
        const bool is_captured = is_capturing(stream);
        if (is_captured) {
            add_node(stream, {Operation::EventWait, 0, event});
        }
        return is_captured;
    }

    void forget_event(const void* event) {
        for (Capture& capture : captures_) {
            capture.records.erase(event);
        }
    }

    // Nodes are not told apart, so after an edit of one, what was captured holds for none of its
    // kind.
    bool is_outdated(const GraphNode& node) const {
        return edited == Edited::AnyNode ||
               (edited == Edited::Kernels && node.operation == Operation::KernelLaunch);
    }

    // Whether it is sure to run the same kernels, with the same arguments, until it is updated.
    bool is_as_captured(const Executable& executable) const {
        return executable.graph.is_captured && edited == Edited::Nothing;
    }

    std::unordered_map<Word, CapturedGraph> graphs;
    std::unordered_map<Word, Executable> executables;
    Edited edited = Edited::Nothing;

  private:
    struct Capture {
        std::vector<const Queue*> lanes;
        CapturedGraph graph = {};
        std::map<const void*, std::size_t> records = {}; // Each event's last node.

        // The number of lanes, for a stream that is not one.
        std::size_t lane_of(const Queue& stream) const {
            const auto lane = std::find(lanes.begin(), lanes.end(), &stream);
            return static_cast<std::size_t>(lane - lanes.begin());
        }
    };

    std::list<Capture>::iterator capture_of(const Queue& stream) {
        return std::find_if(captures_.begin(), captures_.end(), [&](const Capture& capture) {
            return capture.lane_of(stream) < capture.lanes.size();
        });
    }

    LifetimeTable& lifetimes_;
    std::list<Capture> captures_; // Those that are open.
};

} // namespace hazard
