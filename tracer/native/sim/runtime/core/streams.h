// Streams, events and graphs, and the order that they put work in.
#pragma once

#include <deque>
#include <set>

#include "sim/ggml/scheduler.h"
#include "sim/runtime/core/handles.h"

namespace hazard::standin {

struct Context;
struct Event;
struct Stream;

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
    const void* function = nullptr; // For a callback, the program's function.
};

struct Node {
    Work work;
    std::set<std::size_t> dependencies;
};

struct Graph {
    static constexpr Status kWhenUnknown = Status::InvalidValue;
    // In the order of their capture, so each comes after its dependencies. None ever moves.
    std::deque<Node> nodes;
};

struct Executable {
    static constexpr Status kWhenUnknown = Status::InvalidValue;
    Graph graph;
    simulator::Mark last_launch = {};
};

struct Capture {
    Stream* origin;
    unsigned long long id;
    // The program may ask for its handle at once, and gets the same one at the end.
    std::shared_ptr<Graph> graph = std::make_shared<Graph>();
    bool invalidated = false;
    bool ended = false;
};

// Where a stream or an event stands in a capture: the nodes that the next one will follow.
struct CapturePoint {
    std::shared_ptr<Capture> capture;
    std::set<std::size_t> frontier;

    bool active() const { return capture != nullptr && !capture->ended; }
};

struct Stream {
    int device;
    bool blocking;
    int priority;
    Context* context; // Null for a default stream, which is in every context of its device.
    std::shared_ptr<simulator::Queue> queue;
    CapturePoint captured = {};
    std::vector<const Node*> last_nodes = {}; // What the program was last told of the frontier.
    bool refused_query = false;
    bool destroyed = false; // It stays only for its pending work.
};

struct Event {
    static constexpr Status kWhenUnknown = Status::InvalidResourceHandle;
    int device;
    bool timed;
    simulator::Mark mark = {};
    CapturePoint captured = {};
    bool refused_query = false;
};

// The stream that a handle means in the current call, which may be a default one.
Stream& resolve(Stream* handle);
bool is_legacy(const Stream& stream);
void destroy_stream(Stream* handle);

// On a capturing stream, these add to the graph instead.
void submit(Stream& stream, Work work);
void record_event(Event* handle, Stream& stream, unsigned flags);
void wait_for_event(Stream& stream, Event* handle, unsigned flags);

void launch_graph(Executable& executable, Stream& stream);

// A call that capture forbids fails, and spoils the capture.
void refuse_if_capturing(const CapturePoint& point,
                         Status status = Status::StreamCaptureUnsupported);

void synchronize_stream(Stream& stream);
void synchronize_event(Event& event);
Status query_stream(Stream& stream);
Status query_event(Event& event);

// These wait for the work of every stream. The last also empties the device's memory pool.
void finish_everything();
void finish_device(int device);
void synchronize_device(int device);

} // namespace hazard::standin
