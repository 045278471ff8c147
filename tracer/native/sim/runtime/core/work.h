// What streams and graphs are made of.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "sim/ggml/scheduler.h"

namespace hazard::standin {

struct Context;
struct Event;

// The numbers are those of cudaGraphNodeType and hipGraphNodeType.
enum class WorkKind : int {
    Kernel = 0,
    Copy = 1,
    Memset = 2,
    Callback = 3,
    EventWait = 6,
    EventRecord = 7,
    Allocate = 10,
    Free = 11,
};

struct Work {
    WorkKind kind;
    std::function<void()> run = nullptr;
    std::shared_ptr<Event> event = nullptr;
    // For a callback, the program's function.
    const void* function = nullptr;
};

inline bool reached(const simulator::Mark& mark) {
    return mark.stream == nullptr || mark.stream->finished >= mark.count;
}

using NodeSet = std::set<std::size_t>;

struct Node {
    Work work;
    NodeSet dependencies;
};

// The nodes are in the order of their capture, so each comes after its dependencies.
struct Graph {
    std::vector<Node> nodes;
};

struct Stream;

struct Capture {
    Stream* origin;
    unsigned long long id;
    Graph graph = {};
    bool invalidated = false;
    bool ended = false;
};

// Where a stream or an event stands in a capture: the nodes that the next one will follow.
struct CapturePoint {
    std::shared_ptr<Capture> capture;
    NodeSet frontier;

    bool active() const { return capture != nullptr && !capture->ended; }
};

struct Stream {
    int device;
    bool blocking;
    int priority;
    std::shared_ptr<simulator::Stream> tasks;
    CapturePoint captured = {};
    bool refused_query = false;
    // Null for a default stream, which is in every context of its device.
    Context* context = nullptr;
    // The program has destroyed it, and it stays only for its pending work.
    bool destroyed = false;
};

struct Event {
    int device;
    bool timed;
    simulator::Mark mark = {};
    CapturePoint captured = {};
    bool refused_query = false;
};

struct Executable {
    Graph graph;
    simulator::Mark last_launch = {};
};

} // namespace hazard::standin
