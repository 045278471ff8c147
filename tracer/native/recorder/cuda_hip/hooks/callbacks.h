// Host callbacks. One runs only after its stream's earlier work, so when it starts, the host has
// waited for that work: a program may well signal its other threads from there.
#pragma once

#include <list>

#include "recorder/cuda_hip/call.h"

namespace hazard {

// One run of a callback that has been submitted.
struct CallbackRun {
    const RuntimeFunction* submitter;
    Submission submission;
    Clock earlier_work;
    GpuEvent reached;
};

// The program's function and its data. The runtime is given this as the data of run_callback.
struct HostCallback {
    Word function; // It comes first, where the stand-in runtimes look for it.
    Word data;
    bool is_captured; // Then it is never freed, because the runtime may have copied its graph.
    std::list<CallbackRun> due = {};
};

namespace runtime {

inline thread_local bool is_submitting_callback = false;

// Records that the callback will run. Do it ahead of the call, since it can run before that
// returns.
inline Submission announce(Recorder& recorder, HostCallback& callback, Queue& queue,
                           const Origin& origin) {
    Work work{Operation::HostFunction, Form::Single, &queue};
    work.gpu_event = recorder.queues.new_gpu_event_id();
    queue.clock.join(recorder.queues.implicit_order(queue));
    const Clock earlier_work = queue.clock;
    const Submission submission{queue.id, recorder.commit(work, origin)};
    recorder.watch.callbacks.expect(submission);
    callback.due.push_back(
        {origin.function, submission, earlier_work, {work.gpu_event, queue.clock}});
    return submission;
}

inline void start_run(Recorder& recorder, Word function, const CallbackRun& run) {
    const bool is_inside_wait = is_inside_runtime && !is_submitting_callback;
    if (!is_inside_wait && !recorder.has_waited_for(run.earlier_work)) {
        recorder.callbacks.note_start(function, run.submission, run.reached.clock);
    }
    const EventRecord entry = ordering_event(Operation::EventSynchronize, nullptr, &run.reached);
    const Origin origin{run.submitter, Operation::EventSynchronize};
    recorder.leave_wait(recorder.enter_wait(entry, run.reached.clock, origin));
    recorder.note(ordering_event(Operation::EventFree, nullptr, &run.reached), origin);
    recorder.watch.callbacks.start(run.submission);
}

// What runs in place of the program's function, whose data is at `data_argument`.
template <std::size_t data_argument> [[gnu::noinline]] Word run_callback(const Arguments& given) {
    const guards::Pause pause; // What it touches, it touches in its stream's order.
    Arguments arguments = given;
    HostCallback& callback = *arguments.pointer<HostCallback>(data_argument);
    const std::unique_ptr<HostCallback> owner(callback.is_captured ? nullptr : &callback);
    arguments.words[data_argument] = callback.data;
    // No run is due after a launch that was not replayed, such as one inside a ggml graph.
    std::optional<Submission> running;
    with_recorder([&](Recorder& recorder) {
        if (!callback.due.empty()) {
            is_in_callback = true;
            running = callback.due.front().submission;
            start_run(recorder, callback.function, callback.due.front());
            callback.due.pop_front();
        }
    });
    arguments.forward(reinterpret_cast<AnyFunction>(callback.function));
    if (running) {
        with_recorder([&](Recorder& recorder) {
            recorder.watch.finish_callback(*running);
            recorder.callbacks.note_end(*running);
        });
        is_in_callback = false;
    }
    return 0;
}

// Makes a call that submits callbacks. One that runs inside it has not been waited for.
inline bool forward_submission(RuntimeCall& call) {
    is_submitting_callback = true;
    call.forward();
    is_submitting_callback = false;
    return call.has_succeeded();
}

inline HostCallback* new_callback(const RuntimeCall& call, bool is_captured) {
    // The list keeps them reachable, for a program that looks for leaks.
    static auto& captured = *new std::list<HostCallback>;
    const HostCallback callback{call.words[1], call.words[2], is_captured};
    return is_captured ? &captured.emplace_back(callback) : new HostCallback(callback);
}

inline void submit_callback(RuntimeCall& call, AnyFunction run) {
    std::optional<Submission> announced;
    if (call.words[1] != 0) {
        with_recorder([&](Recorder& recorder) {
            Queue& stream = call.stream(recorder, 0);
            HostCallback* callback = new_callback(call, recorder.graphs.is_capturing(stream));
            call.words[1] = to_word(run);
            call.words[2] = to_word(callback);
            if (callback->is_captured) {
                recorder.graphs.add_node(stream, {Operation::HostFunction, 0, nullptr, callback});
            } else {
                announced =
                    announce(recorder, *callback, stream, call.origin(Operation::HostFunction));
            }
        });
    }
    if (!forward_submission(call) && announced) {
        with_recorder([&](Recorder& recorder) { recorder.watch.callbacks.remove(*announced); });
        delete call.pointer<HostCallback>(2);
    }
}

} // namespace runtime
} // namespace hazard
