// Kernel launches, and the allocations that their arguments point into.
#pragma once

#include "recorder/cuda_hip/kernels/describe.h"
#include "recorder/cuda_hip/structs.h"
#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {

using Sizes = std::array<std::uint32_t, 6>; // The grid's, and a block's.

struct Launch {
    Word kernel;
    Word stream;
    Sizes sizes;
    const char** values; // The address of each argument,
    Word extra;          // or else that of a list that names them packed into one buffer.

    // Without arguments there are no parameters to find, but the kernel may still use variables.
    bool is_described_by(const kernels::Description& description) const {
        return description.is_known || (values == nullptr && extra == 0);
    }
};

// Each of its two dim3 takes two words.
inline Launch runtime_launch(const RuntimeCall& call) {
    Launch launch{call.words[0], call.words[7], {}, call.pointer<const char*>(5), 0};
    std::memcpy(&launch.sizes[0], &call.words[1], sizeof(Sizes) / 2);
    std::memcpy(&launch.sizes[3], &call.words[3], sizeof(Sizes) / 2);
    return launch;
}

inline Launch module_launch(const RuntimeCall& call, Word extra) {
    Launch launch{call.words[0], call.words[8], {}, call.pointer<const char*>(9), extra};
    std::copy_n(&call.words[1], launch.sizes.size(), launch.sizes.begin());
    return launch;
}

inline Launch configured_launch(const RuntimeCall& call, Word extra) {
    Launch launch{call.words[1], 0, {}, call.pointer<const char*>(2), extra};
    if (const auto* configuration = call.pointer<LaunchConfiguration>(0)) {
        launch.stream = to_word(configuration->stream);
        std::copy_n(configuration->grid, 3, &launch.sizes[0]);
        std::copy_n(configuration->block, 3, &launch.sizes[3]);
    }
    return launch;
}

// CUDA ends the list with 0, and HIP with 3.
inline std::string_view packed_arguments(const Word* extra) {
    const char* buffer = nullptr;
    const std::size_t* size = nullptr;
    for (; extra != nullptr; extra += 2) {
        if (extra[0] == kExtraBuffer) {
            buffer = reinterpret_cast<const char*>(extra[1]);
        } else if (extra[0] == kExtraBufferSize) {
            size = reinterpret_cast<const std::size_t*>(extra[1]);
        } else {
            break;
        }
    }
    return buffer != nullptr && size != nullptr ? std::string_view(buffer, *size) : "";
}

// The buffer that a word of an argument points into. Null if it is no pointer.
inline const TrackedBuffer* target_of(const char* address, const BufferTable& buffers) {
    const TrackedBuffer* holder = buffers.holder_of(address);
    // Pageable memory is out of a kernel's reach, and may have taken a released address.
    const bool is_in_reach = holder != nullptr && holder->memory != Memory::Host &&
                             (!holder->is_released || holder->memory == Memory::Device);
    return is_in_reach ? holder : nullptr;
}

// A pointer's span reaches to the end of its allocation, or of PyTorch's block in that: only the
// collector can tell how far the kernel goes.
inline Span span_from(const char* address, const kernels::Parameter& parameter,
                      const TrackedBuffer& target) {
    const std::uint64_t length = pytorch::cached_blocks().reach_of(
        address, static_cast<std::size_t>(target.base + target.size - address));
    const Mode mode = parameter.is_read_only ? Mode::Read : Mode::Write;
    Span span{address, length, mode, Side::Device, false, parameter.name};
    span.may_be_no_pointer = parameter.size > sizeof(Word);
    return span;
}

// Where a kernel may write, a change of the bytes does not show that the host has stored there.
inline bool hides_host_stores(const kernels::Parameter& parameter, const TrackedBuffer& target) {
    return target.memory == Memory::Pinned && !parameter.is_read_only && !guards::watches_reads;
}

inline std::string_view argument_of(const Launch& launch, std::size_t index,
                                    const kernels::Parameter& parameter) {
    if (launch.values == nullptr) {
        const std::string_view packed = packed_arguments(reinterpret_cast<Word*>(launch.extra));
        return packed.substr(std::min(parameter.offset, packed.size()), parameter.size);
    }
    const char* value = launch.values[index];
    return value != nullptr ? std::string_view(value, parameter.size) : "";
}

// Adds a span for each pointer among the arguments. Returns what a kernel with PTX was given.
inline kernels::Launched read_arguments(Spans& spans, const BufferTable& buffers,
                                        const Launch& launch,
                                        const std::shared_ptr<const kernels::Description>& kernel) {
    kernels::Launched given;
    const bool has_ptx = !kernel->ptx.file.empty();
    for (std::size_t index = 0; index < kernel->parameters.size(); ++index) {
        const kernels::Parameter& parameter = kernel->parameters[index];
        const std::string_view argument = argument_of(launch, index, parameter);
        for (std::size_t at = 0; at + sizeof(Word) <= argument.size(); at += sizeof(Word)) {
            const char* address = nullptr;
            std::memcpy(&address, &argument[at], sizeof(address));
            if (const TrackedBuffer* target = target_of(address, buffers)) {
                spans.push_back(span_from(address, parameter, *target));
                given.add_pointer(at, hides_host_stores(parameter, *target));
            }
        }
        given.add_argument(has_ptx ? argument : "");
    }
    if (has_ptx && given.arguments.size() <= UINT16_MAX) {
        given.kernel = kernel;
        given.sizes.assign(reinterpret_cast<const char*>(&launch.sizes), sizeof(Sizes));
    }
    return given;
}

[[gnu::noinline]] inline void launch_outside_ggml(RuntimeCall& call, const Launch& launch) {
    StreamWork work(call, Operation::KernelLaunch, {launch.stream});
    work.may_write_unnamed = true;
    const auto kernel =
        is_inside_known_operator() ? nullptr : kernels::describe(call, launch.kernel);
    const bool is_known = kernel != nullptr && launch.is_described_by(*kernel);
    if (kernel != nullptr && !is_known) {
        state_gap(gaps::kKernels, "the parameters of some kernels are not known, so "
                                  "what those read and write is not checked");
    }
    const bool may_touch = is_known && !(kernel->parameters.empty() && kernel->ptx.file.empty());
    kernels::Launched given;
    work.refine_by(given);
    // The lock is taken only if there is something to prepare.
    const Recorder& known = unlocked_recorder();
    if (may_touch || known.buffers.may_have_mapped_memory() || known.spool.is_durable()) {
        with_recorder([&](Recorder& recorder) {
            if (may_touch) {
                given = read_arguments(work.spans, recorder.buffers, launch, kernel);
            }
            work.prepare(recorder);
        });
    }
    call.forward_then([&](Recorder& recorder) { work.commit(recorder); });
}

// The graph's footprint holds the tensors of a kernel that cannot be described, so that is no gap.
// ggml fits a launch to its GPU's code, so PTX for another would give wrong bytes.
[[gnu::noinline]] inline void record_kernel_step(const RuntimeCall& call, const Launch& launch) {
    const auto kernel = call.is_hip() ? nullptr : kernels::describe(call, launch.kernel);
    if (kernel != nullptr && kernel->is_known && !kernel->ptx.file.empty() &&
        kernels::describes_this_gpu(kernel->ptx)) {
        with_recorder([&](Recorder& recorder) {
            Spans spans;
            const kernels::Launched given = read_arguments(spans, recorder.buffers, launch, kernel);
            Queue& stream = StreamHandle{launch.stream}.resolve(recorder, call);
            record_step(recorder, call, stream, spans, given);
        });
    }
}

inline void launch_kernel(RuntimeCall& call, const Launch& launch) {
    if (!is_inside_ggml()) {
        launch_outside_ggml(call, launch);
        return;
    }
    submit_step(call, {launch.stream});
    if (should_record_step(call)) {
        record_kernel_step(call, launch);
    }
}

} // namespace hazard::runtime
