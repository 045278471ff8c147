// Turns observed calls into spooled events. One per process, used under the lock in session.h.
#pragma once

#include "common/operators.h"
#include "recorder/buffers.h"
#include "recorder/queues.h"
#include "recorder/stacks.h"
#include "recorder/watch.h"

namespace hazard {

// A call that touches memory.
struct Work {
    Operation operation{};
    Form form = Form::Single;
    Queue* queue = nullptr;        // Null: the calling thread does the work before it returns.
    Queue* source_queue = nullptr; // For a copy between two queues.
    const TrackedBuffer* buffer = nullptr;
    Accesses accesses;
};

// A wait that has been entered. It covers only what was submitted before that.
struct Wait {
    EventNumber entry = 0;
    QueueId queue = 0;
    Clock clock;
};

class Recorder {
  public:
    Recorder(const ggml::Api& ggml_api, std::string spool_directory);

    // Call before each use.
    void keep_segment_open();

    void submit(const Work& work, const Stack& stack);

    // The two halves of submit, for a call that may decline the work.
    void prepare(const Work& work);
    void commit(const Work& work, const Stack& stack);

    // Writes an event that touches no memory.
    EventNumber note(EventRecord event, const Stack& stack);

    Wait enter_wait(const EventRecord& event, const Clock& clock, const Stack& stack);
    void leave_wait(const Wait& wait);

    void finish();
    void restart_in_child();

    const ggml::Api& api;
    Spool spool;
    ggml::Operators operators{api};
    BufferTable buffers{api, spool};
    QueueTable queues{api, spool};
    HostWatch watch{spool};

  private:
    EventNumber write(EventRecord event);
    void report(const HostStores& stores);

    StackTable stacks_{spool};
    FootprintTable footprints_{spool};
    EventNumber last_event_ = 0;
};

} // namespace hazard
