// Host callbacks. One runs only after its stream's earlier work, so when it starts, the host has
// waited for that work: a program may well signal its other threads from there.
#include "recorder/cuda_hip/callback_hooks.h"

#include <deque>
#include <forward_list>

#include "recorder/cuda_hip/dispatch.h"
#include "recorder/cuda_hip/hooks.h"

namespace hazard {

// The program's function, with the data that it is to be given.
struct HostCall {
    AnyFunction function;
    Word data;
};

// One run of a callback.
struct Callback {
    HostCall host_call;
    const RuntimeFunction* submitter;
    Submission submission;
    Clock earlier_work;
    GpuEvent reached;
};

// It is never freed, because the runtime may have copied the graph that refers to it.
struct CapturedCallback {
    HostCall host_call;
    std::deque<Callback> due;
};

namespace runtime {
namespace {

thread_local bool is_submitting_callback = false;

// It is recorded ahead of the call, because the callback can run before that returns.
Callback announce(Recorder& recorder, const HostCall& host_call, Queue& queue,
                  const Origin& origin) {
    Work work{Operation::HostFunction, Form::Single, &queue};
    work.gpu_event = recorder.queues.new_gpu_event_id();
    queue.clock.join(recorder.queues.implicit_order(queue));
    const Clock earlier_work = queue.clock;
    const Submission submission{queue.id, recorder.commit(work, origin)};
    recorder.watch.callbacks.expect(submission);
    return {host_call, origin.function, submission, earlier_work, {work.gpu_event, queue.clock}};
}

void start(Recorder& recorder, const Callback& callback) {
    const EventRecord entry =
        ordering_event(Operation::EventSynchronize, nullptr, &callback.reached);
    const Origin origin{callback.submitter, Operation::EventSynchronize};
    const bool is_inside_wait = is_inside_runtime() && !is_submitting_callback;
    if (!is_inside_wait && !recorder.has_waited_for(callback.earlier_work)) {
        recorder.callbacks.note_start(to_word(callback.host_call.function), callback.submission,
                                      callback.reached.clock);
    }
    recorder.leave_wait(recorder.enter_wait(entry, callback.reached.clock, origin));
    recorder.note(ordering_event(Operation::EventFree, nullptr, &callback.reached), origin);
    recorder.watch.callbacks.start(callback.submission);
}

void run(const Callback& callback, Arguments arguments, std::size_t data_argument) {
    const guards::Pause pause; // What it touches, it touches in its stream's order.
    is_in_callback = true;
    with_recorder([&](Recorder& recorder) { start(recorder, callback); });
    arguments.words[data_argument] = callback.host_call.data;
    arguments.forward(callback.host_call.function);
    with_recorder([&](Recorder& recorder) {
        recorder.watch.finish_callback(callback.submission);
        recorder.callbacks.note_end(callback.submission);
    });
    is_in_callback = false;
}

// The program's own data goes back in at `data_argument`.
template <std::size_t data_argument> Word run_submitted(HAZARD_ANY_PARAMETERS) {
    const Arguments arguments = HAZARD_ANY_ARGUMENTS;
    const std::unique_ptr<Callback> callback(arguments.pointer<Callback>(data_argument));
    run(*callback, arguments, data_argument);
    return 0;
}

// No run is due after a launch that was not replayed, such as one inside a ggml graph.
template <std::size_t data_argument> Word run_captured(HAZARD_ANY_PARAMETERS) {
    Arguments arguments = HAZARD_ANY_ARGUMENTS;
    CapturedCallback& captured = *arguments.pointer<CapturedCallback>(data_argument);
    std::optional<Callback> callback;
    with_recorder([&](Recorder&) {
        if (!captured.due.empty()) {
            callback = std::move(captured.due.front());
            captured.due.pop_front();
        }
    });
    if (callback) {
        run(*callback, arguments, data_argument);
        return 0;
    }
    arguments.words[data_argument] = captured.host_call.data;
    return arguments.forward(captured.host_call.function);
}

// Puts a function of ours in the call's arguments. Returns its data, unless the call is captured.
template <std::size_t data_argument> Callback* interpose(Recorder& recorder, RuntimeCall& call) {
    const HostCall host_call{reinterpret_cast<AnyFunction>(call.words[1]), call.words[2]};
    Queue& stream = call.stream(recorder, call.words[0]);
    if (recorder.graphs.is_capturing(stream)) {
        // The list keeps them reachable, for a program that looks for leaks.
        static auto& all = *new std::forward_list<CapturedCallback>;
        CapturedCallback* captured = &all.emplace_front(CapturedCallback{host_call, {}});
        recorder.graphs.capture_callback(stream, *captured);
        call.words[1] = to_word(run_captured<data_argument>);
        call.words[2] = to_word(captured);
        return nullptr;
    }
    auto* callback =
        new Callback(announce(recorder, host_call, stream, call.origin(Operation::HostFunction)));
    call.words[1] = to_word(run_submitted<data_argument>);
    call.words[2] = to_word(callback);
    return callback;
}

template <std::size_t data_argument> void submit_callback(RuntimeCall& call) {
    Callback* callback = nullptr;
    if (call.words[1] != 0) {
        with_recorder(
            [&](Recorder& recorder) { callback = interpose<data_argument>(recorder, call); });
    }
    if (!forward_submission(call) && callback != nullptr) {
        with_recorder(
            [&](Recorder& recorder) { recorder.watch.callbacks.remove(callback->submission); });
        delete callback;
    }
}

} // namespace

bool forward_submission(RuntimeCall& call) {
    is_submitting_callback = true;
    call.forward();
    is_submitting_callback = false;
    return call.has_succeeded();
}

void announce_captured(Recorder& recorder, CapturedCallback& captured, Queue& queue,
                       const Origin& origin) {
    captured.due.push_back(announce(recorder, captured.host_call, queue, origin));
}

void launch_host_function(RuntimeCall& call) {
    submit_callback<0>(call);
}

void add_callback(RuntimeCall& call) {
    submit_callback<2>(call);
}

} // namespace runtime
} // namespace hazard
