// The calls on a backend and on its device: asynchronous transfers, graphs, waits and events.
#include "common/symbols.h"
#include "generated/backend_rules.h"
#include "recorder/ggml/accesses.h"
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

Progress progress_of_transfer(const Work& work, Direction direction) {
    const Mode on_host = direction == Direction::ToTensor ? Mode::Read : Mode::Write;
    const auto is_pageable_side = [&](const Access& one) {
        return one.mode == on_host && is_pageable(one);
    };
    if (work.queue == nullptr ||
        std::none_of(work.accesses.begin(), work.accesses.end(), is_pageable_side)) {
        return Progress::Pending;
    }
    const BackendRules rules = rules_of(work.queue->backend);
    const bool is_done =
        on_host == Mode::Read ? rules.finishes_pageable_uploads : rules.finishes_pageable_downloads;
    const bool is_staged = on_host == Mode::Read && rules.stages_pageable_uploads;
    return is_done ? Progress::Done : is_staged ? Progress::HostSideDone : Progress::Pending;
}

template <Direction direction, Form form>
Word on_async_transfer(const Arguments& arguments, AnyFunction original) {
    return record_work(arguments, original, [&](Recorder& recorder, Work& work) {
        work.operation = direction == Direction::ToTensor ? Operation::TensorSetAsync
                                                          : Operation::TensorGetAsync;
        work.form = form;
        work.queue = queue_of(recorder, arguments);
        AccessBuilder(recorder, work)
            .add_transfer(direction,
                          ggml::TransferArguments::from(arguments, form == Form::Strided));
        work.progress = progress_of_transfer(work, direction);
    });
}

Word on_async_copy(const Arguments& arguments, AnyFunction original) {
    const auto describe = [&](Recorder& recorder, Work& work) {
        const auto copy = arguments.as<ggml::AsyncCopyArguments>();
        work.operation = Operation::TensorCopyAsync;
        work.queue = recorder.queues.find(copy.destination_backend);
        work.source_queue = recorder.queues.find(copy.source_backend);
        AccessBuilder(recorder, work).add_copy(*copy.source, *copy.destination);
    };
    return record_work<Answer::FalseIfDeclined>(arguments, original, describe);
}

Word on_graph(const Arguments& arguments, AnyFunction original) {
    return record_work(arguments, original, [&](Recorder& recorder, Work& work) {
        work.queue = queue_of(recorder, arguments);
        work.operation = work.queue != nullptr ? Operation::GraphLaunch : Operation::HostGraph;
        add_graph(recorder, work, arguments.pointer<ggml::Graph>(1));
    });
}

Word on_graph_plan(const Arguments& arguments, AnyFunction original) {
    state_gap(gaps::kGraphs, "the program ran a graph plan, whose accesses are not recorded");
    return arguments.forward(original);
}

// On a GPU runtime, the calls that a backend makes there say what it waits for.
bool is_on_runtime(Recorder& recorder, const Queue* queue) {
    return queue != nullptr && recorder.is_on_runtime(*queue);
}

bool event_is_on_runtime(Recorder& recorder, const Arguments& arguments) {
    ggml::Device* device = arguments.pointer<ggml::Event>(1)->device;
    return recorder.buffers.has_runtime_memory() &&
           recorder.buffers.is_on_runtime(backend_of(recorder.api, device));
}

// A wait that throws, or never returns, has an entry and no end.
template <class Enter>
Word record_wait(const Arguments& arguments, AnyFunction original, Enter enter) {
    const CallScope scope;
    Wait wait;
    with_recorder([&](Recorder& recorder) { wait = enter(recorder); });
    const Word result = arguments.forward(original);
    if (wait.entry != 0) {
        with_recorder([&](Recorder& recorder) { recorder.leave_wait(wait); });
    }
    return result;
}

Word on_synchronize(const Arguments& arguments, AnyFunction original) {
    Work waiting{Operation::Synchronize};
    GgmlCallScope ggml_call;
    return record_wait(arguments, original, [&](Recorder& recorder) {
        Queue* queue = queue_of(recorder, arguments);
        if (is_on_runtime(recorder, queue)) {
            waiting.queue = queue;
            ggml_call.attach(waiting);
        } else if (queue != nullptr) {
            const EventRecord event = ordering_event(Operation::Synchronize, queue, nullptr);
            return recorder.enter_wait(event, queue->clock, kGgmlCall);
        }
        return Wait{};
    });
}

Word on_event_synchronize(const Arguments& arguments, AnyFunction original) {
    return record_wait(arguments, original, [&](Recorder& recorder) {
        if (event_is_on_runtime(recorder, arguments)) {
            return Wait{};
        }
        const GpuEvent& event = gpu_event_of(recorder, arguments);
        return recorder.enter_wait(ordering_event(Operation::EventSynchronize, nullptr, &event),
                                   event.clock, kGgmlCall);
    });
}

Word on_event_record(const Arguments& arguments, AnyFunction original) {
    with_recorder([&](Recorder& recorder) {
        const Queue* queue = queue_of(recorder, arguments);
        if (!is_on_runtime(recorder, queue)) {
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
        if (queue != nullptr && !is_on_runtime(recorder, queue)) {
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
void patch_unknown_slots(Recorder& recorder, ggml::Backend* backend, const Queue& queue) {
    const ggml::Layout& layout = recorder.api.layout;
    for (int position = layout.index(Slot::BackendName); position < layout.backend_device;
         ++position) {
        const bool known = layout.names(ggml::kBackendSlots, position) ||
                           position == layout.index(Slot::PlanCompute) - 1 ||
                           position == layout.index(Slot::EventWait) + 1;
        if (!known) {
            patch_unknown_slot(recorder, backend, position, queue.name);
        }
    }
}

bool is_observed(const ggml::Layout& layout, const ggml::Backend* backend) {
    return is_own_code(layout.get(backend, Slot::GraphCompute));
}

void observe_backend(Recorder& recorder, ggml::Backend* backend) {
    recorder.queues.remove(backend);
    if (recorder.api.layout.get(backend, Slot::Synchronize) != 0) {
        const Queue& queue = recorder.queues.add(backend);
        patch_unknown_slots(recorder, backend, queue);
        recorder.note(ordering_event(Operation::QueueNew, &queue, nullptr), kGgmlCall);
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
    with_recorder([&](Recorder& recorder) {
        if (!is_observed(api.layout, backend)) {
            observe_backend(recorder, backend);
        }
    });
}

} // namespace hazard
