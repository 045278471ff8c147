#include "recorder/cuda_hip/blas/hooks.h"

#include <unordered_map>

#include "recorder/cuda_hip/blas/matmul.h"
#include "recorder/cuda_hip/launches.h"

namespace hazard::blas {
namespace {

using runtime::StreamWork;

// Those that the program has given its handles. Only under the recorder's lock.
std::unordered_map<Word, Operand>& workspaces() {
    static auto* const all = new std::unordered_map<Word, Operand>;
    return *all;
}

// There the ggml call says what is touched, and a thousand launches must cost next to nothing.
bool is_inside_ggml() {
    return CallScope::is_open() || GgmlCallScope::current() != nullptr;
}

Queue& stream_of_handle(Recorder& recorder, const RuntimeCall& call) {
    return recorder.streams.of_blas(call.function, call.words[0]);
}

bool has_succeeded(const RuntimeCall& call) {
    return static_cast<int>(call.returned()) == 0;
}

void state_gap_if_incomplete(Recorder& recorder, const RuntimeCall& call,
                             const Operands& operands) {
    if (operands.why_incomplete != nullptr) {
        recorder.spool.gap(gaps::kBlas, std::string(call.function.name) + " " +
                                            operands.why_incomplete + ", so not all are checked");
    }
}

void record_wait_for(Recorder& recorder, const RuntimeCall& call, const Queue& stream) {
    recorder.leave_wait(
        recorder.enter_wait(ordering_event(Operation::Synchronize, &stream, nullptr), stream.clock,
                            call.origin(Operation::Synchronize)));
}

// Operands that are not known may be mapped host memory, as a kernel's may.
template <class FindStream>
void launch_with(RuntimeCall& call, const Operands& operands, FindStream find_stream) {
    const bool is_incomplete = operands.why_incomplete != nullptr;
    StreamWork work{Operation::KernelLaunch, 0};
    with_recorder([&](Recorder& recorder) {
        work.queue = &find_stream(recorder);
        work.spans = spans_of(recorder, call.function, operands);
        if (is_incomplete) {
            runtime::expect_unknown_writes(recorder, work.spans);
        } else {
            recorder.spool.flush_if_durable();
        }
    });
    const EventNumber number = runtime::submit(call, call.function, work);
    if (!has_succeeded(call) || !(is_incomplete || operands.waits)) {
        return;
    }
    with_recorder([&](Recorder& recorder) {
        state_gap_if_incomplete(recorder, call, operands);
        if (number != 0 && is_incomplete) {
            runtime::allow_unknown_writes(recorder, {work.queue->id, number}, work.spans);
        }
        if (number != 0 && operands.waits) {
            record_wait_for(recorder, call, *work.queue);
        }
    });
}

[[gnu::noinline]] void launch_routine_outside_ggml(RuntimeCall& call, Routine routine) {
    Operands operands = read_routine(call, routine);
    with_recorder([&](Recorder&) {
        const auto workspace = workspaces().find(call.words[0]);
        if (workspace != workspaces().end() && !operands.known.empty()) {
            operands.add(workspace->second);
        }
    });
    launch_with(call, operands,
                [&](Recorder& recorder) -> Queue& { return stream_of_handle(recorder, call); });
}

} // namespace

void create_handle(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.bind_blas(call.result(0), call.legacy_stream(recorder));
    });
}

// cuBLAS documents a cudaDeviceSynchronize here. It does not say which device that is for a handle
// of another than the current one. rocBLAS frees in stream order, and waits only in older releases.
void destroy_handle(RuntimeCall& call) {
    bool waits = false;
    with_recorder([&](Recorder& recorder) {
        waits = call.function.layer == Layer::Cuda &&
                stream_of_handle(recorder, call).device == call.legacy_stream(recorder).device;
        recorder.streams.unbind_blas(call.words[0]);
        workspaces().erase(call.words[0]);
    });
    if (waits) {
        runtime::synchronize_device(call);
    } else {
        call.forward();
    }
}

// It orders nothing. In cuBLAS it also takes the handle back to the library's own workspace.
void set_stream(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.bind_blas(call.words[0], call.stream(recorder, call.words[1]));
        if (call.function.layer == Layer::Cuda) {
            workspaces().erase(call.words[0]);
        }
    });
    runtime::forget_handles();
}

void set_workspace(RuntimeCall& call) {
    call.forward_then([&](Recorder&) {
        workspaces().insert_or_assign(call.words[0], workspace_at(call.words[1], call.words[2]));
    });
}

// Not inlined, so that each of several hundred hooks is a jump.
[[gnu::noinline]] void launch_routine(RuntimeCall& call, Routine routine) {
    if (is_inside_ggml()) {
        runtime::launch_on(call, call.words[0], [&](Recorder& recorder) -> Queue& {
            return stream_of_handle(recorder, call);
        });
    } else {
        launch_routine_outside_ggml(call, routine);
    }
}

void launch_matmul(RuntimeCall& call) {
    if (is_inside_ggml()) {
        runtime::launch(call, matmul::Stream);
    } else {
        launch_with(call, read_matmul(call), [&](Recorder& recorder) -> Queue& {
            return call.stream(recorder, call.words[matmul::Stream]);
        });
    }
}

// Each is the runtime's copy of the same shape.
[[gnu::noinline]] void copy(RuntimeCall& call, Integers integers, Copied copied, Towards towards,
                            runtime::Timing timing) {
    const HostCopy moved = read_copy(call, integers, copied, towards);
    const bool is_async = timing == runtime::Timing::Async;
    StreamWork work{is_async ? Operation::MemcpyAsync : Operation::Memcpy,
                    is_async ? call.words[moved.stream_argument] : 0};
    work.form = moved.form;
    with_recorder([&](Recorder& recorder) {
        work.spans = spans_of(recorder, call.function, moved.operands);
    });
    runtime::submit(call, call.function, work);
    if (moved.operands.why_incomplete != nullptr && has_succeeded(call)) {
        with_recorder(
            [&](Recorder& recorder) { state_gap_if_incomplete(recorder, call, moved.operands); });
    }
}

} // namespace hazard::blas
