// Stream captures, and the graphs and executables that are made of them.
//
// A captured call does nothing. Its accesses are replayed at each launch, as ordinary events on
// the launch stream and on one extra queue for each forked branch.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "recorder/core/buffers.h"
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

struct CapturedCallback;

struct GraphNode {
    Operation operation;
    std::size_t lane = 0; // Which of the capture's streams it was given to; 0 is the origin.
    Spans spans = {};
    std::size_t fork = 0;           // For a record and its waits: the record's place in the graph.
    const void* external = nullptr; // Or a real event that they name.
    std::vector<std::shared_ptr<Lifetime>> lifetimes = {}; // For each span. Some are null.
    CapturedCallback* callback = nullptr;
};

struct CapturedGraph {
    std::vector<GraphNode> nodes;
    std::vector<const Queue*> lanes;
    bool is_open = true;
    bool has_kernels = false;
    bool has_callbacks = false;

    // Whether a launch has anything to replay. Kernels with no known access are not kept.
    bool has_effects() const;
};

struct Executable {
    std::shared_ptr<const CapturedGraph> graph; // Null for one that was not captured.
    GpuEventId id = 0;
    std::vector<Queue*> branches = {};
    std::unordered_map<std::size_t, GpuEvent> forks = {};
};

enum class Edited { Nothing, Kernels, AnyNode };

class GraphTable {
  public:
    explicit GraphTable(LifetimeTable& lifetimes) : lifetimes_(lifetimes) {}

    void begin_capture(const Queue& stream);
    void end_capture(const Queue& stream, Word graph);
    bool is_capturing(const Queue& stream) const {
        return !capturing_.empty() && capturing_.count(&stream) != 0;
    }

    // Each returns false, and does nothing, unless the call belongs to a capture.
    bool capture_work(const Queue& stream, Operation operation, const Spans& spans);
    bool capture_record(const Queue& stream, const void* event, bool is_external);
    bool capture_wait(const Queue& stream, const void* event, bool is_external);

    void capture_callback(const Queue& stream, CapturedCallback& callback);

    void forget_event(const void* event) {
        if (!captured_events_.empty()) {
            captured_events_.erase(event);
        }
    }

    // Nodes are not told apart, so after an edit of one, what was captured holds for none of its
    // kind.
    void distrust(Edited nodes) { edited_ = std::max(edited_, nodes); }
    bool is_outdated(const GraphNode& node) const {
        return edited_ == Edited::AnyNode ||
               (edited_ == Edited::Kernels && node.operation == Operation::KernelLaunch);
    }

    void clone_graph(Word clone, Word graph) { graphs_[clone] = graphs_[graph]; }
    void remove_graph(Word graph) { graphs_.erase(graph); }

    // Gives an executable, new or not, the graph's nodes as they are now.
    void load(Word executable, Word graph) { executables_[executable].graph = graphs_[graph]; }
    Executable& executable(Word handle) { return executables_[handle]; }
    void remove_executable(Word handle) { executables_.erase(handle); }

  private:
    struct Lane {
        std::shared_ptr<CapturedGraph> graph;
        std::size_t index;
    };

    struct CapturedEvent {
        std::shared_ptr<CapturedGraph> graph;
        std::size_t node;
    };

    void enter(const Queue& stream, const std::shared_ptr<CapturedGraph>& graph);
    bool add_node(const Queue& stream, GraphNode node);

    LifetimeTable& lifetimes_;
    std::unordered_map<const Queue*, Lane> capturing_;
    std::unordered_map<const void*, CapturedEvent> captured_events_;
    std::unordered_map<Word, std::shared_ptr<const CapturedGraph>> graphs_;
    std::unordered_map<Word, Executable> executables_;
    Edited edited_ = Edited::Nothing;
};

} // namespace hazard
