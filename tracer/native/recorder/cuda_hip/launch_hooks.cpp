// Kernels and NCCL.
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/kernels/arguments.h"
#include "recorder/cuda_hip/kernels/describe.h"
#include "recorder/cuda_hip/launches.h"
#include "recorder/cuda_hip/structs.h"
#include "recorder/cuda_hip/work.h"
#include "recorder/ggml/call_scope.h"

namespace hazard::runtime {
namespace {

// The all-reduces between a group's start and end are the parts of one.
thread_local int group_depth = 0;
thread_local EventNumber group_first_part = 0;

void launch_on_stream(RuntimeCall& call, Word stream) {
    launch_on(call, stream,
              [&](Recorder& recorder) -> Queue& { return call.stream(recorder, stream); });
}

kernels::Launch read_launch(const RuntimeCall& call, LaunchForm form) {
    const auto values = [&](std::size_t index) { return call.pointer<const char* const>(index); };
    const auto& words = call.words;
    if (form == LaunchForm::Runtime) {
        return {words[0], words[7], values(5), nullptr}; // Each of two dim3 takes two words.
    }
    if (form == LaunchForm::Module || form == LaunchForm::ModuleCooperative) {
        const Word* extra = form == LaunchForm::Module ? call.pointer<Word>(10) : nullptr;
        return {words[0], words[8], values(9), extra};
    }
    const auto* configuration = call.pointer<const LaunchConfiguration>(0);
    return {words[1], configuration != nullptr ? to_word(configuration->stream) : 0, values(2),
            form == LaunchForm::ModuleConfigured ? call.pointer<Word>(3) : nullptr};
}

Spans accesses_of(const RuntimeCall& call, const kernels::Launch& launch) {
    Spans spans;
    if (launch.values == nullptr && launch.extra == nullptr) {
        return spans;
    }
    bool is_done = false;
    const auto read = [&](Recorder& recorder, const kernels::Description& kernel) {
        spans = kernels::pointed_to(launch, kernel.layout, recorder.buffers);
        is_done = true;
    };
    if (kernels::handles_are_followed(call.function)) {
        with_recorder([&](Recorder& recorder) {
            if (const auto& kernel = recorder.kernels.kernels[launch.kernel].description) {
                read(recorder, *kernel);
            }
        });
    }
    if (!is_done) {
        if (const auto kernel = kernels::describe(call.function, launch.kernel, call.callee())) {
            with_recorder([&](Recorder& recorder) { read(recorder, *kernel); });
        }
    }
    return spans;
}

[[gnu::noinline]] void launch_outside_ggml(RuntimeCall& call, const kernels::Launch& launch) {
    StreamWork work{Operation::KernelLaunch, launch.stream};
    work.spans = accesses_of(call, launch);
    if (work.spans.empty()) {
        launch_on_stream(call, launch.stream);
        return;
    }
    with_recorder([&](Recorder& recorder) { expect_unknown_writes(recorder, work.spans); });
    const EventNumber number = submit(call, call.function, work);
    if (number != 0 && unlocked_recorder().buffers.may_have_mapped_memory()) {
        with_recorder([&](Recorder& recorder) {
            const Queue& stream = call.stream(recorder, launch.stream);
            allow_unknown_writes(recorder, {stream.id, number}, work.spans);
        });
    }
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

void launch_kernel(RuntimeCall& call, LaunchForm form) {
    const kernels::Launch kernel = read_launch(call, form);
    if (CallScope::is_open() || GgmlCallScope::current() != nullptr) {
        launch_on_stream(call, kernel.stream);
    } else {
        launch_outside_ggml(call, kernel);
    }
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
