// Adopts backends and their devices, and records their waits and events.
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/thunks.h"

namespace hazard {
namespace {

using ggml::Slot;

Queue* queue_of(Recorder& recorder, const Arguments& arguments) {
    return recorder.queues.find(arguments.pointer<ggml::Backend>(0));
}

GpuEvent& gpu_event_of(Recorder& recorder, const Arguments& arguments) {
    return recorder.queues.gpu_event(arguments.pointer<ggml::Event>(1));
}

Word on_graph_plan(const Arguments& arguments, AnyFunction original) {
    state_gap(gaps::kGraphs, "the program ran a graph plan, whose accesses are not recorded");
    return arguments.forward(original);
}

// A wait that throws, or never returns, has an entry and no end.
template <class Enter>
Word record_wait(const Arguments& arguments, AnyFunction original, Enter enter) {
    const CallScope scope;
    std::optional<Wait> wait;
    with_recorder([&](Recorder& recorder) { wait = enter(recorder); });
    const Word result = arguments.forward(original);
    if (wait) {
        with_recorder([&](Recorder& recorder) { recorder.leave_wait(*wait); });
    }
    return result;
}

// On a GPU runtime, the calls that a backend makes there say what it waits for. That holds for the
// event hooks below too.
Word on_synchronize(const Arguments& arguments, AnyFunction original) {
    Work waiting{Operation::Synchronize};
    GgmlCallScope ggml_call;
    return record_wait(arguments, original, [&](Recorder& recorder) -> std::optional<Wait> {
        Queue* queue = waiting.queue = queue_of(recorder, arguments);
        if (queue != nullptr && recorder.is_on_runtime(*queue)) {
            ggml_call.attach(waiting);
        } else if (queue != nullptr) {
            const EventRecord event = ordering_event(Operation::Synchronize, queue, nullptr);
            return recorder.enter_wait(event, queue->clock, kGgmlCall);
        }
        return std::nullopt;
    });
}

Word on_event_synchronize(const Arguments& arguments, AnyFunction original) {
    return record_wait(arguments, original, [&](Recorder& recorder) -> std::optional<Wait> {
        ggml::Device* device = arguments.pointer<ggml::Event>(1)->device;
        if (recorder.buffers.has_runtime_memory() &&
            recorder.buffers.is_on_runtime(backend_of(recorder.api, device))) {
            return std::nullopt;
        }
        const GpuEvent& event = gpu_event_of(recorder, arguments);
        return recorder.enter_wait(ordering_event(Operation::EventSynchronize, nullptr, &event),
                                   event.clock, kGgmlCall);
    });
}

Word on_event_record(const Arguments& arguments, AnyFunction original) {
    with_recorder([&](Recorder& recorder) {
        const Queue* queue = queue_of(recorder, arguments);
        if (queue == nullptr || !recorder.is_on_runtime(*queue)) {
            recorder.record_gpu_event(queue, gpu_event_of(recorder, arguments), kGgmlCall);
        }
    });
    return arguments.forward(original);
}

// A backend with no queue can only wait for an event by blocking the host.
Word on_event_wait(const Arguments& arguments, AnyFunction original) {
    if (ggml_api().layout.get(arguments.pointer<ggml::Backend>(0), Slot::Synchronize) == 0) {
        return on_event_synchronize(arguments, original);
    }
    with_recorder([&](Recorder& recorder) {
        Queue* queue = queue_of(recorder, arguments);
        if (queue != nullptr && !recorder.is_on_runtime(*queue)) {
            recorder.wait_for_gpu_event(*queue, gpu_event_of(recorder, arguments), kGgmlCall);
        }
    });
    return arguments.forward(original);
}

Word on_event_new(const Arguments& arguments, AnyFunction original) {
    const Word result = arguments.forward(original);
    if (auto* event = reinterpret_cast<ggml::Event*>(result)) {
        with_recorder([&](Recorder& recorder) {
            recorder.queues.remove_gpu_event(event);
            recorder.note(
                ordering_event(Operation::EventNew, nullptr, &recorder.queues.gpu_event(event)),
                kGgmlCall);
        });
    }
    return result;
}

Word on_event_free(const Arguments& arguments, AnyFunction original) {
    with_recorder([&](Recorder& recorder) {
        recorder.note(
            ordering_event(Operation::EventFree, nullptr, &gpu_event_of(recorder, arguments)),
            kGgmlCall);
        recorder.queues.remove_gpu_event(arguments.pointer<ggml::Event>(1));
    });
    return arguments.forward(original);
}

// Recorded on return, so that a wait inside it still finds its queue.
Word on_backend_free(const Arguments& arguments, AnyFunction original) {
    insert_due_waits(); // A call that threw may have left one for this backend.
    const CallScope scope;
    QueueId freed = 0;
    with_recorder([&](Recorder& recorder) {
        const Queue* queue = queue_of(recorder, arguments);
        freed = queue != nullptr ? queue->id : 0;
        recorder.notice_stores(); // Some backends wait as they close.
    });
    const Word result = arguments.forward(original);
    with_recorder([&](Recorder& recorder) {
        // Another thread may have made a new backend at this address meanwhile.
        if (const Queue* queue = queue_of(recorder, arguments);
            queue != nullptr && queue->id == freed) {
            recorder.note(ordering_event(Operation::QueueFree, queue, nullptr), kGgmlCall);
            recorder.queues.remove(arguments.pointer<ggml::Backend>(0));
        }
    });
    return result;
}

constexpr HookedSlot kDeviceHooks[] = {
    {Slot::EventNew, on_event_new},
    {Slot::EventFree, on_event_free},
    {Slot::EventSynchronize, on_event_synchronize},
};

// The graph slot goes last: other threads take it as the sign that all is patched.
constexpr HookedSlot kBackendHooks[] = {
    {Slot::BackendFree, on_backend_free},
    {Slot::SetAsync, on_work<Operation::TensorSetAsync>},
    {Slot::GetAsync, on_work<Operation::TensorGetAsync>},
    {Slot::Set2dAsync, on_work<Operation::TensorSetAsync, Form::Strided>},
    {Slot::Get2dAsync, on_work<Operation::TensorGetAsync, Form::Strided>},
    {Slot::CopyAsync, on_work<Operation::TensorCopyAsync>},
    {Slot::Synchronize, on_synchronize},
    {Slot::EventRecord, on_event_record},
    {Slot::EventWait, on_event_wait},
    {Slot::PlanCompute, on_graph_plan},
    {Slot::GraphCompute, on_work<Operation::GraphLaunch>},
};

bool is_observed(const ggml::Layout& layout, const ggml::Backend* backend) {
    return is_own_code(layout.get(backend, Slot::GraphCompute));
}

void observe_backend(Recorder& recorder, ggml::Backend* backend) {
    recorder.queues.remove(backend);
    if (recorder.api.layout.get(backend, Slot::Synchronize) != 0) {
        const Queue& queue = recorder.queues.add(backend);
        patch_unknown_slots(recorder, backend, recorder.api.layout.unknown_backend_slots,
                            queue.name);
        recorder.note(ordering_event(Operation::QueueNew, &queue, nullptr), kGgmlCall);
    }
    if (ggml::Device* device = recorder.api.backend_device(backend)) {
        patch_slots(recorder, device, kDeviceHooks);
    }
    patch_slots(recorder, backend, kBackendHooks);
}

// A meta backend passes each call on to its children, where it is recorded once.
[[gnu::noinline]] void adopt_unpatched(const ggml::Api& api, ggml::Backend* backend) {
    if (api.is_meta_backend != nullptr && api.is_meta_backend(backend)) {
        const bool listed = api.meta_child_count != nullptr && api.meta_child != nullptr;
        for (std::size_t index = 0; listed && index < api.meta_child_count(backend); ++index) {
            adopt_backend(api.meta_child(backend, index));
        }
        return;
    }
    with_recorder([&](Recorder& recorder) {
        if (!is_observed(api.layout, backend)) {
            observe_backend(recorder, backend);
        }
    });
}

} // namespace

void adopt_device(ggml::Device* device) {
    if (device != nullptr) {
        with_recorder([&](Recorder& recorder) { patch_slots(recorder, device, kDeviceHooks); });
    }
}

void adopt_backend(ggml::Backend* backend) {
    if (backend != nullptr && !is_observed(ggml_api().layout, backend)) {
        adopt_unpatched(ggml_api(), backend);
    }
}

} // namespace hazard
