// The calls on a backend or a buffer that touch memory: transfers, copies, fills and graphs.
#include "generated/backend_rules.h"
#include "recorder/ggml/accesses.h"
#include "recorder/ggml/hooks.h"

namespace hazard {
namespace {

using ggml::Tensor;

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

void add_transfers(AccessBuilder& builder, Direction direction, Form form, const Arguments& call) {
    if (form != Form::Batch) {
        builder.add_transfer(direction, ggml::TransferArguments::from(call, form == Form::Strided));
        return;
    }
    const auto batch = call.as<ggml::BatchTransferArguments>();
    for (std::size_t index = 0; index < batch.count; ++index) {
        builder.add_transfer(direction, batch.at(index));
    }
}

// Fills in the work of a call from its arguments, which the comments name.
void describe_work(Recorder& recorder, Work& work, const Arguments& call) {
    const Operation operation = work.operation;
    const bool uploads =
        operation == Operation::TensorSet || operation == Operation::TensorSetAsync;
    const Direction direction = uploads ? Direction::ToTensor : Direction::ToHost;
    AccessBuilder builder(recorder, work);
    switch (operation) {
    case Operation::GraphLaunch: // backend, graph
        work.queue = recorder.queues.find(call.pointer<ggml::Backend>(0));
        work.operation = work.queue != nullptr ? operation : Operation::HostGraph;
        add_graph(recorder, work, call.pointer<ggml::Graph>(1));
        return;
    case Operation::TensorSetAsync:
    case Operation::TensorGetAsync:
        work.queue = recorder.queues.find(call.pointer<ggml::Backend>(0));
        add_transfers(builder, direction, work.form, call);
        work.progress = progress_of_transfer(work, direction);
        return;
    case Operation::TensorCopyAsync: // source backend, backend, source, destination
        work.source_queue = recorder.queues.find(call.pointer<ggml::Backend>(0));
        work.queue = recorder.queues.find(call.pointer<ggml::Backend>(1));
        builder.add_copy(*call.pointer<Tensor>(2), *call.pointer<Tensor>(3));
        return;
    case Operation::BufferClear: // buffer, value
        work.buffer = track_buffer(recorder, call.pointer<ggml::Buffer>(0));
        if (work.buffer != nullptr) {
            work.accesses.push_back({work.buffer->place(0, work.buffer->size), Mode::Write});
        }
        return;
    case Operation::TensorMemset: // buffer, tensor, value, offset, size
        builder.add_span(*call.pointer<Tensor>(1), Mode::Write, call.words[3], call.words[4]);
        break;
    case Operation::TensorCopy: // buffer, source, destination; or two arrays and their length
        if (work.form != Form::Batch) {
            builder.add_copy(*call.pointer<Tensor>(1), *call.pointer<Tensor>(2));
            break;
        }
        for (std::size_t index = 0; index < call.words[3]; ++index) {
            builder.add_copy(*call.pointer<Tensor*>(1)[index], *call.pointer<Tensor*>(2)[index]);
        }
        break;
    default:
        add_transfers(builder, direction, work.form, call);
    }
    work.buffer = builder.tracked(call.pointer<ggml::Buffer>(0));
}

// Returns whether the call is a graph's launch that is to be described only at its first step.
bool put_off_graph(Recorder& recorder, Work& work, const Arguments& call, GgmlCallScope& scope) {
    if (work.operation != Operation::GraphLaunch) {
        return false;
    }
    Queue* backend = recorder.queues.find(call.pointer<ggml::Backend>(0));
    if (backend == nullptr || !backend->replays_graphs) {
        return false;
    }
    work.queue = backend;
    scope.attach(work);
    scope.put_off_reading(call.pointer<ggml::Graph>(1));
    return true;
}

} // namespace

// If the backend hands the work to a recorded GPU runtime, the hooks there record it.
Word record_work(Operation operation, Form form, const Arguments& arguments, AnyFunction original) {
    const CallScope scope;
    if (!scope.is_outermost()) {
        return arguments.forward(original);
    }
    const bool may_decline =
        operation == Operation::TensorCopy || operation == Operation::TensorCopyAsync;
    Work work{operation, form};
    GgmlCallScope ggml_call;
    bool awaits_answer = false;
    with_recorder([&](Recorder& recorder) {
        if (put_off_graph(recorder, work, arguments, ggml_call)) {
            return;
        }
        describe_work(recorder, work, arguments);
        recorder.prepare(work);
        if (recorder.is_on_runtime(work)) {
            ggml_call.attach(work);
        } else if (may_decline) {
            awaits_answer = true;
        } else {
            recorder.commit(work, kGgmlCall);
        }
    });
    const Word result = arguments.forward(original);
    if (awaits_answer && returned_true(result)) {
        with_recorder([&](Recorder& recorder) { recorder.commit(work, kGgmlCall); });
    } else if (!may_decline || returned_true(result)) {
        ggml_call.finish();
    }
    return result;
}

} // namespace hazard
