// Turns observed calls into spooled events. One per process, used under the lock in entry.h.
#pragma once

#include "common/operators.h"
#include "recorder/core/buffers.h"
#include "recorder/core/experiments.h"
#include "recorder/core/queues.h"
#include "recorder/cuda_hip/callbacks.h"
#include "recorder/cuda_hip/graphs.h"
#include "recorder/cuda_hip/kernels/table.h"
#include "recorder/cuda_hip/streams.h"
#include "recorder/ggml/known_graphs.h"
#include "recorder/ggml/rows.h"
#include "recorder/host/freeable_memory.h"
#include "recorder/host/watch.h"
#include "recorder/stacks/stacks.h"
#include "recorder/support/event_clock.h"

namespace hazard {

// The call that an event comes from. Its stack is that of the thread that records it.
struct Origin {
    const RuntimeFunction* function = nullptr; // Null for a ggml call.
    Operation operation{}; // What that function does, whatever ggml means by it.

    bool operator==(const Origin& other) const {
        return function == other.function && operation == other.operation;
    }

    struct Hash {
        std::size_t operator()(const Origin& origin) const {
            return Fingerprint::mix(to_word(origin.function));
        }
    };
};

constexpr Origin kGgmlCall{};

// How far work has got when its call returns, as far as the recorder can be sure. This only
// decides what to watch.
enum class Progress {
    Pending,
    HostSideDone, // Its accesses to host memory are over.
    Done,         // So is everything before it on its queue.
};

// A call that touches memory.
struct Work {
    // Not an aggregate, because compilers zero all of one first, and this is large.
    Work(Operation what = {}, Form how = Form::Single, Queue* on = nullptr, Queue* from = nullptr,
         const TrackedBuffer* named = nullptr)
        : operation(what), form(how), queue(on), source_queue(from), buffer(named) {}

    Work(Operation what, Queue* on, Accesses touched) : Work(what, Form::Single, on) {
        accesses = std::move(touched);
    }

    Operation operation;
    Form form;
    Queue* queue;        // Null: the calling thread does the work before it returns.
    Queue* source_queue; // For a copy between two queues.
    const TrackedBuffer* buffer;
    Accesses accesses;
    Progress progress = Progress::Pending;
    EventNumber first_part = 0; // For one operation that runs on several queues.
    GpuEventId gpu_event = 0;
    Rows rows;
    IndexUploads uploads;
    // With a graph, `accesses` holds only those to host memory.
    std::shared_ptr<GraphFootprint> graph = nullptr;
    const kernels::Launched* launch = nullptr;

    bool touches_memory() const {
        return graph != nullptr ? graph->packed.size() > 0 : !accesses.empty();
    }
};

// A wait that has been entered. It covers only what was submitted before that.
struct Wait {
    EventNumber entry = 0;
    QueueId queue = 0;
    Clock clock;
    bool is_ignored = false; // By `run --without-wait`.
};

class Recorder {
  public:
    explicit Recorder(const char* directory) : spool(directory) {}

    // Call before each use.
    void keep_segment_open() {
        if (spool.start_segment_if_due()) {
            define_all();
        }
    }

    // Whether the backend does this work through a GPU runtime that is being recorded.
    bool is_on_runtime(const Work& work) const;

    // For a queue or a buffer. A backend that is on a runtime stays so.
    template <class Object> bool is_on_runtime(const Object& object) const {
        object.is_known_on_runtime =
            object.is_known_on_runtime || buffers.is_on_runtime(object.backend);
        return object.is_known_on_runtime;
    }

    // Work is prepared before its call is made, and committed once it is known to be submitted.
    void prepare(const Work& work);
    EventNumber commit(const Work& work, const Origin& origin);

    // Records what the program's own code does to host memory, if there are any accesses.
    void note_host_access(Operation operation, Accesses accesses);

    // Keeps this thread's stack for the store to these bytes that it is about to make.
    void note_writer(guards::Bytes stored) { watch.note_writer(stored, stacks_.save_current()); }

    SavedStack save_stack() { return stacks_.save_current(); }

    // Records the direct stores so far, ahead of a call that may order them.
    void notice_stores();

    // Writes an event that touches no memory.
    EventNumber note(EventRecord event, const Origin& origin);

    // Writes a copy or a kernel inside a ggml graph. The graph's own event is what is watched.
    // A captured step has the stack of its capture; for another, `stack` is null.
    void note_step(const Work& step, const RuntimeFunction& function, const SavedStack* stack);

    // Writes that these bytes, which a graph has just been launched on, had gone before that.
    void note_gone(const Accesses& accesses, const SavedStack& ender,
                   const RuntimeFunction& launch);

    void record_gpu_event(const Queue* queue, GpuEvent& event, const Origin& origin);
    void wait_for_gpu_event(Queue& queue, const GpuEvent& event, const Origin& origin);

    // `own_work` is what the calling backend has just submitted, with no code of the program since.
    Wait enter_wait(const EventRecord& event, const Clock& clock, const Origin& origin,
                    EventNumber own_work = 0);
    void leave_wait(const Wait& wait, bool succeeded = true);

    // Stops watching over the work that the host is known to have waited for.
    void retire(const Clock& clock);
    bool has_waited_for(const Clock& work) const { return waited_for_.covers_all(work); }

    // For a runtime's queue that can be given no more work. It stays for as long as a wait for its
    // device could still end a watch of that work.
    void close_queue(QueueId queue);

    void finish();
    void restart_in_child();

    ggml::Api api; // Empty until the program first calls ggml.
    Spool spool;
    ggml::Operators operators{api};
    BufferTable buffers{api, spool};
    KnownGraphs known_graphs{buffers, operators};
    QueueTable queues{api, spool};
    StreamTable streams{queues};
    LifetimeTable lifetimes{buffers, stacks_, spool};
    GraphTable graphs{lifetimes};
    CallbackEvidence callbacks{spool};
    kernels::KernelTable kernels;
    HostWatch watch{spool};
    IndexTable indices{watch};
    FreeableMemory freeable_memory{spool};

    // Rises with each call, of any thread, that may count as a wait. Reading it needs no lock.
    std::atomic<std::uint32_t> possible_waits{0};

  private:
    void define_all();
    void count_possible_wait();
    bool needs_implicit_order() const;
    void remove_closed_queues();
    EventNumber write(EventRecord& event);
    EventNumber note_work(const Work& work, const EventRecord& event, const Origin& origin);
    void follow_on_queue(const Work& work, EventNumber number);
    template <class Selector> void notice_stores_in(Selector selected);
    FootprintId intern_footprint(const Work& work);
    CallId intern_call(const Origin& origin);
    CallId define_call(const Origin& origin);

    StackTable stacks_{spool};
    Experiments experiments_{spool, stacks_};
    FootprintTable footprints_{spool};
    FlatMap<Origin, CallId, Origin::Hash> calls_;
    std::vector<QueueId> closed_queues_;
    std::size_t closed_since_removal_ = 0;
    EventRecord widened_upload_; // The newest upload of a part of some weights.
    std::string packed_rows_;    // Kept for its room.
    Clock waited_for_;
    EventClock time_;
    EventNumber last_event_ = 0;
};

} // namespace hazard
