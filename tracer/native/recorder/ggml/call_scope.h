// Joins the two layers. When a ggml backend works through a recorded GPU runtime, the runtime's
// calls decide the order, and the ggml call around them says what they are for.
#pragma once

#include "recorder/core/recorder.h"

namespace hazard {

// Lives for the length of one ggml call, on the thread that makes it.
class GgmlCallScope {
  public:
    GgmlCallScope() = default;
    ~GgmlCallScope();
    GgmlCallScope(const GgmlCallScope&) = delete;
    GgmlCallScope& operator=(const GgmlCallScope&) = delete;

    // The ggml call that this thread is inside, or null.
    static GgmlCallScope* current();

    // Makes this the current scope, for `work`, which must outlive it.
    void attach(Work& work);

    // For a backend that replays captured graphs, the tensors are not read ahead of the call. An
    // executable that is as it was touches what it touched before, whatever the tensors say by now,
    // and a backend that has seen them change must update it. Any other step has them read.
    void put_off_reading(ggml::Graph* graph) { unread_graph_ = graph; }
    bool has_unread_graph() const { return unread_graph_ != nullptr; }
    void read_graph(Recorder& recorder);

    // Call it ahead of the executable's launch.
    void expect_replay(Recorder& recorder, Executable& executable);

    // Whether the runtime's copies and memsets are this work itself. In a graph or an all-reduce
    // they are only steps of it.
    bool is_transfer() const;

    // Gives a runtime's copy or memset the operation and the tensor names of the ggml call.
    void label(Work& transfer);

    // Puts the work's footprint on a stream that the runtime has been given a step of it on.
    void record_on_stream(Recorder& recorder, Queue& stream, const Origin& origin);

    // A graph is a thousand launches. After the first with a stream or BLAS handle, the others
    // need not be looked at, until a call changes what that handle means or may wait for the first.
    bool has_seen(Word handle) const;
    void note_seen(Word handle);
    void forget_handles() { seen_handles_.clear(); }
    void note_wait(const Queue& stream);

    // An event that is recorded on a stream does not cover the steps that follow it there. If there
    // are any when the call ends, the footprint is put on that stream once more.
    void note_record(const Queue& stream);

    // Whether a graph's copies and kernels are recorded, to be checked against each other. That
    // begins at its first event or second stream, or at its start if its backend's last graph had
    // one. It ends at a wait of the host, after which the steps may depend on the prompt.
    bool checks_steps() const { return checks_steps_; }

    // Records what the runtime's calls have not. Call it when the ggml call has returned.
    void finish();

    EventNumber last_transfer = 0; // The newest copy or memset that it has labelled.

  private:
    enum class Stage { Recorded, EventFollowed, HasLateSteps };

    // A stream that the footprint has been put on.
    struct UsedStream {
        QueueId id;
        Origin origin;
        Stage stage;
    };

    std::string_view name_for(const Access& access) const;
    UsedStream* find_used(const Queue& stream);
    void commit_part(Recorder& recorder, Queue& stream, const Origin& origin);
    void commit_unclaimed(Recorder& recorder);
    void notice_waits();
    void note_several_streams();
    void note_second_stream(Recorder& recorder, const Queue& stream);

    Work* work_ = nullptr;
    ggml::Graph* unread_graph_ = nullptr;
    GgmlCallScope* outer_ = nullptr;
    bool claimed_ = false;         // A runtime call has accounted for the work.
    Submission unchecked_steps_{}; // The part that began before its steps were recorded.
    bool checks_steps_ = false;
    bool has_waited_ = false;
    bool has_several_streams_ = false;
    SmallVector<Word, 4> seen_handles_;
    SmallVector<UsedStream, 4> streams_;
    std::uint32_t possible_waits_ = 0; // The recorder's count when those two were last true.
};

// The queue that a ggml backend's work really runs on: its stream, or else its own. Null if it is
// on a runtime and has not been seen to use a stream.
Queue* working_queue(Recorder& recorder, Queue& backend);

} // namespace hazard
