// The calls on a backend and on its device: asynchronous transfers, graphs, waits and events.
#include "common/symbols.h"
#include "recorder/accesses.h"
#include "recorder/hooks.h"
#include "recorder/thunks.h"

namespace hazard {
namespace {

using ggml::Slot;

Queue* queue_of(Recorder& recorder, const Arguments& arguments) {
    return recorder.queues.find(arguments.pointer<ggml::Backend>(0));
}

GpuEvent& gpu_event_of(Recorder& recorder, const Arguments& arguments) {
    return recorder.queues.gpu_event(arguments.pointer<ggml::Event>(1));
}

EventRecord ordering_event(Operation operation, const Queue* queue, const GpuEvent* gpu_event) {
    EventRecord event;
    event.operation = operation;
    event.queue = queue != nullptr ? queue->id : 0;
    event.gpu_event = gpu_event != nullptr ? gpu_event->id : 0;
    return event;
}

// Calls that order work count even inside another recorded call.
template <class Action> void record_ordering(Action action) {
    const Stack stack = Stack::capture();
    with_recorder([&](Recorder& recorder) { action(recorder, stack); });
}

template <Direction direction, Form form>
Word on_async_transfer(const Arguments& arguments, AnyFunction original) {
    return record_work(arguments, original, [&](Recorder& recorder) {
        AccessBuilder accesses(recorder);
        accesses.add_transfer(direction,
                              ggml::TransferArguments::from(arguments, form == Form::Strided));
        const Operation operation = direction == Direction::ToTensor ? Operation::TensorSetAsync
                                                                     : Operation::TensorGetAsync;
        return Work{operation, form,    queue_of(recorder, arguments),
                    nullptr,   nullptr, accesses.take()};
    });
}

Word on_async_copy(const Arguments& arguments, AnyFunction original) {
    return record_work_if_done(arguments, original, [&](Recorder& recorder) {
        const auto copy = arguments.as<ggml::AsyncCopyArguments>();
        AccessBuilder accesses(recorder);
        accesses.add_copy(*copy.source, *copy.destination);
        return Work{Operation::TensorCopyAsync,
                    Form::Single,
                    recorder.queues.find(copy.destination_backend),
                    recorder.queues.find(copy.source_backend),
                    nullptr,
                    accesses.take()};
    });
}

Word on_graph(const Arguments& arguments, AnyFunction original) {
    return record_work(arguments, original, [&](Recorder& recorder) {
        AccessBuilder accesses(recorder);
        accesses.add_graph(arguments.pointer<ggml::Graph>(1));
        Queue* queue = queue_of(recorder, arguments);
        const Operation operation =
            queue != nullptr ? Operation::GraphLaunch : Operation::HostGraph;
        return Work{operation, Form::Single, queue, nullptr, nullptr, accesses.take()};
    });
}

Word on_graph_plan(const Arguments& arguments, AnyFunction original) {
    with_recorder([](Recorder& recorder) {
        recorder.spool.gap("interface",
                           "the program ran a graph plan, whose accesses are not recorded");
    });
    return arguments.forward(original);
}

// A wait that throws, or never returns, has an entry and no end.
template <class Enter>
Word record_wait(const Arguments& arguments, AnyFunction original, Enter enter) {
    const CallScope scope;
    Wait wait;
    record_ordering([&](Recorder& recorder, const Stack& stack) { wait = enter(recorder, stack); });
    const Word result = arguments.forward(original);
    if (wait.entry != 0) {
        with_recorder([&](Recorder& recorder) { recorder.leave_wait(wait); });
    }
    return result;
}

Word on_synchronize(const Arguments& arguments, AnyFunction original) {
    return record_wait(arguments, original, [&](Recorder& recorder, const Stack& stack) {
        const Queue* queue = queue_of(recorder, arguments);
        if (queue == nullptr) {
            return Wait{};
        }
        return recorder.enter_wait(ordering_event(Operation::Synchronize, queue, nullptr),
                                   queue->clock, stack);
    });
}

Word on_event_synchronize(const Arguments& arguments, AnyFunction original) {
    return record_wait(arguments, original, [&](Recorder& recorder, const Stack& stack) {
        const GpuEvent& event = gpu_event_of(recorder, arguments);
        return recorder.enter_wait(ordering_event(Operation::EventSynchronize, nullptr, &event),
                                   event.clock, stack);
    });
}

Word on_event_record(const Arguments& arguments, AnyFunction original) {
    record_ordering([&](Recorder& recorder, const Stack& stack) {
        const Queue* queue = queue_of(recorder, arguments);
        GpuEvent& event = gpu_event_of(recorder, arguments);
        event.clock = queue != nullptr ? queue->clock : Clock{};
        recorder.note(ordering_event(Operation::EventRecord, queue, &event), stack);
    });
    return arguments.forward(original);
}

// A backend with no queue can only wait for an event by blocking the host.
Word on_event_wait(const Arguments& arguments, AnyFunction original) {
    if (ggml_api().layout.get(arguments.pointer<ggml::Backend>(0), Slot::Synchronize) == 0) {
        return on_event_synchronize(arguments, original);
    }
    record_ordering([&](Recorder& recorder, const Stack& stack) {
        if (Queue* queue = queue_of(recorder, arguments)) {
            const GpuEvent& event = gpu_event_of(recorder, arguments);
            join(queue->clock, event.clock);
            recorder.note(ordering_event(Operation::EventWait, queue, &event), stack);
        }
    });
    return arguments.forward(original);
}

Word on_event_new(const Arguments& arguments, AnyFunction original) {
    const Word result = arguments.forward(original);
    if (auto* event = reinterpret_cast<ggml::Event*>(result)) {
        record_ordering([&](Recorder& recorder, const Stack& stack) {
            recorder.queues.remove(event);
            recorder.note(
                ordering_event(Operation::EventNew, nullptr, &recorder.queues.gpu_event(event)),
                stack);
        });
    }
    return result;
}

Word on_event_free(const Arguments& arguments, AnyFunction original) {
    record_ordering([&](Recorder& recorder, const Stack& stack) {
        recorder.note(
            ordering_event(Operation::EventFree, nullptr, &gpu_event_of(recorder, arguments)),
            stack);
        recorder.queues.remove(arguments.pointer<ggml::Event>(1));
    });
    return arguments.forward(original);
}

// Recorded on return, so that a wait inside it still finds its queue.
Word on_backend_free(const Arguments& arguments, AnyFunction original) {
    const CallScope scope;
    QueueId freed = 0;
    with_recorder([&](Recorder& recorder) {
        const Queue* queue = queue_of(recorder, arguments);
        freed = queue != nullptr ? queue->id : 0;
    });
    const Word result = arguments.forward(original);
    record_ordering([&](Recorder& recorder, const Stack& stack) {
        // Another thread may have made a new backend at this address meanwhile.
        if (const Queue* queue = queue_of(recorder, arguments);
            queue != nullptr && queue->id == freed) {
            recorder.note(ordering_event(Operation::QueueFree, queue, nullptr), stack);
            recorder.queues.remove(arguments.pointer<ggml::Backend>(0));
        }
    });
    return result;
}

void patch_device(Recorder& recorder, ggml::Device* device) {
    patch_slots(recorder, device,
                {
                    {Slot::EventNew, on_event_new},
                    {Slot::EventFree, on_event_free},
                    {Slot::EventSynchronize, on_event_synchronize},
                });
}

void patch_backend(Recorder& recorder, ggml::Backend* backend) {
    // The graph slot goes last: other threads take it as the sign that all is patched.
    patch_slots(recorder, backend,
                {
                    {Slot::BackendFree, on_backend_free},
                    {Slot::SetAsync, on_async_transfer<Direction::ToTensor, Form::Single>},
                    {Slot::GetAsync, on_async_transfer<Direction::ToHost, Form::Single>},
                    {Slot::Set2dAsync, on_async_transfer<Direction::ToTensor, Form::Strided>},
                    {Slot::Get2dAsync, on_async_transfer<Direction::ToHost, Form::Strided>},
                    {Slot::CopyAsync, on_async_copy},
                    {Slot::Synchronize, on_synchronize},
                    {Slot::EventRecord, on_event_record},
                    {Slot::EventWait, on_event_wait},
                    {Slot::PlanCompute, on_graph_plan},
                    {Slot::GraphCompute, on_graph},
                });
}

// Two slots have no public function to probe them by, and neither touches tensor data: the plan
// update, just before the plan compute, and the graph optimizer, just after the event wait.
void state_unknown_slots(Recorder& recorder, ggml::Backend* backend, const Queue& queue) {
    const ggml::Layout& layout = recorder.api.layout;
    for (int position = layout.index(Slot::BackendName); position < layout.backend_device;
         ++position) {
        const bool known = layout.names(ggml::kBackendSlots, position) ||
                           position == layout.index(Slot::PlanCompute) - 1 ||
                           position == layout.index(Slot::EventWait) + 1;
        if (!known && ggml::Layout::field(backend, position) != 0) {
            recorder.spool.gap("interface",
                               queue.name + " has an interface function that the recorder does not "
                                            "know; calls to it are not recorded");
        }
    }
}

bool is_observed(const ggml::Layout& layout, const ggml::Backend* backend) {
    return is_own_code(layout.get(backend, Slot::GraphCompute));
}

void observe_backend(Recorder& recorder, ggml::Backend* backend, const Stack& stack) {
    recorder.queues.remove(backend);
    if (recorder.api.layout.get(backend, Slot::Synchronize) != 0) {
        const Queue& queue = recorder.queues.add(backend);
        state_unknown_slots(recorder, backend, queue);
        recorder.note(ordering_event(Operation::QueueNew, &queue, nullptr), stack);
    }
    if (ggml::Device* device = recorder.api.backend_device(backend)) {
        patch_device(recorder, device);
    }
    patch_backend(recorder, backend);
}

} // namespace

void adopt_device(ggml::Device* device) {
    if (device != nullptr) {
        with_recorder([&](Recorder& recorder) { patch_device(recorder, device); });
    }
}

void adopt_backend(ggml::Backend* backend) {
    const ggml::Api& api = ggml_api();
    if (backend == nullptr || is_observed(api.layout, backend)) {
        return;
    }
    // A meta backend passes each call on to its children, where it is recorded once.
    if (api.is_meta_backend != nullptr && api.is_meta_backend(backend)) {
        const bool listed = api.meta_backend_count != nullptr && api.meta_backend_at != nullptr;
        for (std::size_t index = 0; listed && index < api.meta_backend_count(backend); ++index) {
            adopt_backend(api.meta_backend_at(backend, index));
        }
        return;
    }
    record_ordering([&](Recorder& recorder, const Stack& stack) {
        if (!is_observed(api.layout, backend)) {
            observe_backend(recorder, backend, stack);
        }
    });
}

} // namespace hazard
