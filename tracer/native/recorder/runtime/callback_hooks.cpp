// Host callbacks. One runs only after its stream's earlier work, so when it starts, the host has
// waited for that work: a program may well signal its other threads from there.
#include "recorder/runtime/hooks.h"

namespace hazard::runtime {
namespace {

struct Callback {
    AnyFunction function;
    Word data;
    const RuntimeFunction* submitter;
    GpuEvent reached = {};
};

void finish(Callback* callback) {
    with_recorder([](Recorder& recorder) { recorder.watch.finish_callback(); });
    delete callback;
}

// The program's own data goes back in at `data_argument`.
template <std::size_t data_argument> Word run_callback(HAZARD_ANY_PARAMETERS) {
    const guards::Pause pause; // What it touches, it touches in its stream's order.
    Arguments arguments = HAZARD_ANY_ARGUMENTS;
    auto* callback = arguments.pointer<Callback>(data_argument);
    with_recorder([&](Recorder& recorder) {
        const EventRecord entry =
            ordering_event(Operation::EventSynchronize, nullptr, &callback->reached);
        const Origin origin{callback->submitter, Operation::EventSynchronize};
        recorder.leave_wait(recorder.enter_wait(entry, callback->reached.clock, origin));
        recorder.note(ordering_event(Operation::EventFree, nullptr, &callback->reached), origin);
    });
    arguments.words[data_argument] = callback->data;
    arguments.forward(callback->function);
    finish(callback);
    return 0;
}

// It is recorded ahead of the call, because the callback can run before that returns.
Callback* announce(Recorder& recorder, const RuntimeCall& call) {
    Queue& stream = call.stream(recorder, call.words[0]);
    if (recorder.graphs.capture_work(stream, Operation::HostFunction, {})) {
        recorder.spool.gap(gaps::kCallback,
                           "a captured graph has a host callback, so what it reads is "
                           "not watched for direct stores");
        return nullptr;
    }
    Work work{Operation::HostFunction, Form::Single, &stream};
    work.gpu_event = recorder.queues.new_gpu_event_id();
    recorder.commit(work, call.origin(Operation::HostFunction));
    recorder.watch.expect_callback();
    recorder.spool.gap(gaps::kCallback,
                       "a host callback counts as a wait once it has started, so an early one can "
                       "hide a finding; in a simulation, try --schedule late");
    return new Callback{reinterpret_cast<AnyFunction>(call.words[1]),
                        call.words[2],
                        &call.function,
                        {work.gpu_event, stream.clock}};
}

void submit_callback(RuntimeCall& call, AnyFunction runner) {
    Callback* callback = nullptr;
    if (call.words[1] != 0) {
        with_recorder([&](Recorder& recorder) { callback = announce(recorder, call); });
    }
    if (callback != nullptr) {
        call.words[1] = to_word(runner);
        call.words[2] = to_word(callback);
    }
    if (!call.forward() && callback != nullptr) {
        finish(callback);
    }
}

} // namespace

void launch_host_function(RuntimeCall& call) {
    submit_callback(call, run_callback<0>);
}

void add_callback(RuntimeCall& call) {
    submit_callback(call, run_callback<2>);
}

} // namespace hazard::runtime
