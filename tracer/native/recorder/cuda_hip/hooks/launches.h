// Kernel launches, and the allocations that their arguments point into.
#pragma once

#include "recorder/cuda_hip/kernels/describe.h"
#include "recorder/cuda_hip/structs.h"
#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {

struct Launch {
    Word kernel;
    Word stream;
    const char** values; // The address of each argument,
    Word extra;          // or else that of a list that names them packed into one buffer.
};

// Each of its two dim3 takes two words.
inline Launch runtime_launch(const RuntimeCall& call) {
    return {call.words[0], call.words[7], call.pointer<const char*>(5), 0};
}

inline Launch module_launch(const RuntimeCall& call, Word extra) {
    return {call.words[0], call.words[8], call.pointer<const char*>(9), extra};
}

inline Launch configured_launch(const RuntimeCall& call, Word extra) {
    const auto* configuration = call.pointer<LaunchConfiguration>(0);
    const Word stream = configuration != nullptr ? to_word(configuration->stream) : 0;
    return {call.words[1], stream, call.pointer<const char*>(2), extra};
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

// Adds a span for each pointer in an argument. It reaches to the end of its allocation, or of
// PyTorch's block in that, since a kernel's extent is not known.
inline void add_pointers(Spans& spans, const BufferTable& buffers,
                         const kernels::Parameter& parameter, std::string_view argument) {
    for (; argument.size() >= sizeof(Word); argument.remove_prefix(sizeof(Word))) {
        const char* address = nullptr;
        std::memcpy(&address, argument.data(), sizeof(address));
        const TrackedBuffer* holder = buffers.holder_of(address);
        // Pageable memory is out of a kernel's reach, and may have taken a released address.
        if (holder != nullptr && holder->memory != Memory::Host &&
            (!holder->is_released || holder->memory == Memory::Device)) {
            const std::uint64_t length = pytorch::cached_blocks().reach_of(
                address, static_cast<std::size_t>(holder->base + holder->size - address));
            const Mode mode = parameter.is_read_only ? Mode::Read : Mode::Write;
            spans.push_back({address, length, mode, Side::Device, false, parameter.name});
            spans.back().may_be_no_pointer = parameter.size > sizeof(Word);
        }
    }
}

inline void add_arguments(Spans& spans, const BufferTable& buffers, const Launch& launch,
                          const kernels::Parameters& parameters) {
    const std::string_view packed = packed_arguments(reinterpret_cast<Word*>(launch.extra));
    for (std::size_t index = 0; index < parameters.size(); ++index) {
        const kernels::Parameter& parameter = parameters[index];
        if (launch.values == nullptr) {
            const std::size_t offset = std::min(parameter.offset, packed.size());
            add_pointers(spans, buffers, parameter, packed.substr(offset, parameter.size));
        } else if (launch.values[index] != nullptr) {
            add_pointers(spans, buffers, parameter, {launch.values[index], parameter.size});
        }
    }
}

[[gnu::noinline]] inline void launch_outside_ggml(RuntimeCall& call, const Launch& launch) {
    StreamWork work(call, Operation::KernelLaunch, {launch.stream});
    work.may_write_unnamed = true;
    const bool has_arguments = launch.values != nullptr || launch.extra != 0;
    const bool needs_guess = has_arguments && !is_inside_known_operator();
    const auto kernel = needs_guess ? kernels::describe(call, launch.kernel) : nullptr;
    // The lock is taken only if there is something to prepare.
    const Recorder& known = unlocked_recorder();
    if (kernel != nullptr || known.buffers.may_have_mapped_memory() || known.spool.is_durable()) {
        with_recorder([&](Recorder& recorder) {
            if (kernel != nullptr) {
                add_arguments(work.spans, recorder.buffers, launch, kernel->parameters);
            }
            work.prepare(recorder);
        });
    }
    call.forward_then([&](Recorder& recorder) { work.commit(recorder); });
}

inline void launch_kernel(RuntimeCall& call, const Launch& launch) {
    if (is_inside_ggml()) {
        submit_step(call, {launch.stream});
    } else {
        launch_outside_ggml(call, launch);
    }
}

} // namespace hazard::runtime
