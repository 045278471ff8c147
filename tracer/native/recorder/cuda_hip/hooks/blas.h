// cuBLAS and hipBLAS.
#pragma once

#include <climits>

#include "recorder/cuda_hip/blas/families.h"
#include "recorder/cuda_hip/blas/matmul.h"
#include "recorder/cuda_hip/blas/spans.h"
#include "recorder/cuda_hip/hooks/devices.h"
#include "recorder/cuda_hip/hooks/transfers.h"

namespace hazard::blas {

using runtime::StreamHandle;
using runtime::StreamWork;

inline void create_handle(Recorder& recorder, const RuntimeCall& call) {
    recorder.streams.blas_handles[call.result(0)] = {call.legacy_stream(recorder).id};
    runtime::forget_handles();
}

// cuBLAS documents a cudaDeviceSynchronize here. It does not say which device that is for a handle
// of another than the current one. rocBLAS frees in stream order, and waits only in older releases.
inline void destroy_handle(RuntimeCall& call) {
    bool waits = false;
    with_recorder([&](Recorder& recorder) {
        const StreamHandle handle{call.words[0], true};
        waits = !call.is_hip() &&
                handle.resolve(recorder, call).device == call.legacy_stream(recorder).device;
        recorder.streams.blas_handles.erase(handle.word);
    });
    if (waits) {
        runtime::record_wait(call, runtime::enter_device_wait);
    } else {
        call.forward();
    }
}

// It orders nothing. In cuBLAS it also takes the handle back to the library's own workspace.
inline void set_stream(Recorder& recorder, const RuntimeCall& call) {
    BlasHandle& handle = recorder.streams.blas_handles[call.words[0]];
    handle.workspace = call.is_hip() ? handle.workspace : 0;
    const QueueId stream = call.stream(recorder, 1).id;
    if (std::exchange(handle.stream, stream) != stream) {
        runtime::forget_handles();
    }
}

inline void set_workspace(Recorder& recorder, const RuntimeCall& call) {
    BlasHandle& handle = recorder.streams.blas_handles[call.words[0]];
    handle.workspace = call.words[1];
    handle.workspace_size = call.words[2];
}

inline void state_gap_if_incomplete(const RuntimeCall& call, const Operands& operands) {
    if (operands.why_incomplete != nullptr && call.has_succeeded() &&
        !runtime::is_inside_known_operator()) {
        with_recorder([&](Recorder& recorder) {
            recorder.spool.gap(gaps::kBlas, std::string(call.function->name) + " " +
                                                operands.why_incomplete +
                                                ", so not all are checked");
        });
    }
}

[[gnu::noinline]] inline void launch(RuntimeCall& call, StreamHandle handle, Operands&& operands) {
    StreamWork work(call, Operation::KernelLaunch, handle);
    with_recorder([&](Recorder& recorder) {
        if (handle.is_blas && !operands.known.empty()) {
            const BlasHandle& known = recorder.streams.blas_handles[handle.word];
            operands.add(workspace_at(known.workspace, known.workspace_size));
        }
        work.spans = spans_of(recorder, *call.function, operands);
        // Operands that are not known may be mapped host memory, as a kernel's may.
        work.may_write_unnamed = operands.why_incomplete != nullptr;
        work.prepare(recorder);
    });
    call.forward_then([&](Recorder& recorder) {
        work.commit(recorder);
        if (operands.waits && !recorder.graphs.is_capturing(work.stream(recorder))) {
            pytorch::OperatorCall::record_launches(recorder);
            runtime::note_stream_wait(recorder, call, work.stream(recorder));
        }
    });
    state_gap_if_incomplete(call, operands);
}

[[gnu::noinline]] inline void record_step(const RuntimeCall& call, StreamHandle handle,
                                          const Operands& operands) {
    with_recorder([&](Recorder& recorder) {
        runtime::record_step(recorder, call, handle.resolve(recorder, call),
                             spans_of(recorder, *call.function, operands));
    });
}

template <class Read> void submit(RuntimeCall& call, StreamHandle handle, Read read_operands) {
    if (!runtime::is_inside_ggml()) {
        launch(call, handle, read_operands());
        return;
    }
    runtime::submit_step(call, handle);
    if (runtime::should_record_step(call)) {
        record_step(call, handle, read_operands());
    }
}

// Not inlined, so that each of several hundred hooks is a jump.
[[gnu::noinline]] inline void launch_routine(RuntimeCall& call, Routine routine, Family family) {
    submit(call, {call.words[0], true}, [&] { return RoutineReader(call, routine).read(family); });
}

inline void launch_matmul(RuntimeCall& call) {
    submit(call, {call.words[matmul::Stream]}, [&] { return MatmulReader(call).read(); });
}

// SetVector, GetMatrix and their like. Each is the runtime's copy of the same form.
[[gnu::noinline]] inline void copy(RuntimeCall& call, Integers integers, runtime::Timing timing,
                                   Form form, Side destination) {
    ArgumentCursor next(call, integers, 0);
    const bool is_matrix = form == Form::Strided;
    const Dimensions dimensions{is_matrix ? next.size() : 1, next.size()};
    const std::int64_t element_size = next.size();
    const bool is_plausible = element_size > 0 && element_size < INT_MAX / 8;
    const int bits = is_plausible ? 8 * static_cast<int>(element_size) : kUnknownType;
    Operands operands;
    const auto add = [&](const char* name, Mode mode, Side side) {
        operands.add({name, mode, next.pointer(), bits, dimensions, next.size(), {}, true, side});
    };
    add(is_matrix ? "A" : "x", Mode::Read, destination == Side::Host ? Side::Device : Side::Host);
    add(is_matrix ? "B" : "y", Mode::Write, destination);
    const bool is_async = timing == runtime::Timing::Async;
    StreamWork work(call, is_async ? Operation::MemcpyAsync : Operation::Memcpy,
                    {is_async ? to_word(next.pointer()) : 0}, form);
    with_recorder(
        [&](Recorder& recorder) { work.spans = spans_of(recorder, *call.function, operands); });
    work.submit();
    state_gap_if_incomplete(call, operands);
}

} // namespace hazard::blas
