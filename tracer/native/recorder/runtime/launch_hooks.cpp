// Kernels, BLAS and NCCL.
#include "recorder/meaning.h"
#include "recorder/runtime/hooks.h"
#include "recorder/runtime/structs.h"
#include "recorder/runtime/work.h"

namespace hazard::runtime {
namespace {

// The all-reduces between a group's start and end are the parts of one.
thread_local int group_depth = 0;
thread_local EventNumber group_first_part = 0;

// `handle` is the stream or BLAS handle that `find_stream` starts from.
template <class FindStream> void launch_on(RuntimeCall& call, Word handle, FindStream find_stream) {
    Meaning* meaning = Meaning::current();
    if (is_recorded_by_ggml() || (meaning != nullptr && meaning->has_seen(handle))) {
        call.forward();
        return;
    }
    const Recorder& known = unlocked_recorder();
    if (meaning == nullptr &&
        (known.buffers.may_have_mapped_memory() || known.spool.is_durable())) {
        with_recorder(expect_unknown_writes);
    }
    call.forward_then([&](Recorder& recorder) {
        note_kernel(recorder, call, find_stream(recorder));
        if (meaning != nullptr) {
            meaning->note_seen(handle);
        }
    });
}

void launch_on_stream(RuntimeCall& call, Word stream) {
    launch_on(call, stream,
              [&](Recorder& recorder) -> Queue& { return call.stream(recorder, stream); });
}

std::size_t element_size(int nccl_type) {
    constexpr std::size_t kSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    const auto index = static_cast<std::size_t>(nccl_type);
    return index < std::size(kSizes) ? kSizes[index] : 1;
}

} // namespace

void launch(RuntimeCall& call, std::size_t stream_argument) {
    launch_on_stream(call, call.words[stream_argument]);
}

void launch_with_configuration(RuntimeCall& call) {
    const auto* configuration = call.pointer<const LaunchConfiguration>(0);
    launch_on_stream(call, configuration != nullptr ? to_word(configuration->stream) : 0);
}

void create_blas(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.bind_blas(call.result(0), call.legacy_stream(recorder));
    });
}

void destroy_blas(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) { recorder.streams.unbind_blas(call.words[0]); });
    call.forward();
}

void set_blas_stream(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.bind_blas(call.words[0], call.stream(recorder, call.words[1]));
    });
    forget_handles();
}

void launch_blas(RuntimeCall& call) {
    launch_on(call, call.words[0], [&](Recorder& recorder) -> Queue& {
        return recorder.streams.of_blas(call.function, call.words[0]);
    });
}

void begin_group(RuntimeCall& call) {
    group_depth += call.forward() ? 1 : 0;
}

void end_group(RuntimeCall& call) {
    call.forward();
    if (group_depth > 0 && --group_depth == 0) {
        group_first_part = 0;
    }
}

void all_reduce(RuntimeCall& call) {
    static constexpr RuntimeFunction kRccl{"ncclAllReduce", Layer::Hip, false};
    bool on_hip = false;
    StreamWork work{Operation::AllReduce, call.words[6]};
    with_recorder([&](Recorder& recorder) {
        on_hip = recorder.streams.layer_in_use() == Layer::Hip;
        const std::size_t size = call.words[2] * element_size(call.integer(3));
        work.spans = {{call.pointer<char>(0), size, Mode::Read, Side::Device},
                      {call.pointer<char>(1), size, Mode::Write, Side::Device}};
    });
    const EventNumber number = submit(call, on_hip ? kRccl : call.function, work, group_first_part);
    if (group_depth > 0 && group_first_part == 0) {
        group_first_part = number;
    }
}

} // namespace hazard::runtime
