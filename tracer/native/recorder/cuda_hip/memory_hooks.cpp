// Allocation and free of every kind of runtime memory.
#include <optional>

#include "recorder/cuda_hip/allocations.h"
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/structs.h"

namespace hazard::runtime {
namespace {

void allocate(RuntimeCall& call, Memory memory, bool is_write_combined = false) {
    call.forward_then([&](Recorder& recorder) {
        TrackedBuffer allocation =
            describe_allocation(call, call.result<char*>(0), call.words[1], memory);
        allocation.is_write_combined = is_write_combined;
        record_allocation(recorder, call, allocation);
        if (memory == Memory::Managed && !guards::enabled) {
            recorder.spool.gap(gaps::kUnwatched,
                               "the host's direct accesses to managed memory are not "
                               "watched; --watch-reads watches them");
        }
    });
}

// Allocation and free in stream order count as writes at their place in the stream.
void submit_whole(Recorder& recorder, const RuntimeCall& call, Operation operation, Queue& stream,
                  const TrackedBuffer& allocation, Mode mode) {
    if (recorder.graphs.is_capturing(stream)) {
        recorder.spool.gap(gaps::kGraphs,
                           "the allocations and frees inside a captured graph are not checked");
        return;
    }
    Work work{operation, &stream, {{allocation.place(0, allocation.size), mode}}};
    work.buffer = &allocation;
    recorder.commit(work, call.origin(operation));
}

void allocate_on_stream(RuntimeCall& call, std::size_t stream_argument) {
    call.forward_then([&](Recorder& recorder) {
        Queue& stream = call.stream(recorder, call.words[stream_argument]);
        TrackedBuffer allocation =
            describe_allocation(call, call.result<char*>(0), call.words[1], Memory::Device);
        allocation.device = stream.device;
        allocation.is_pooled = true;
        allocation.is_of_graph = recorder.graphs.is_capturing(stream);
        if (allocation.size > 0) {
            submit_whole(recorder, call, Operation::BufferAllocAsync, stream,
                         recorder.buffers.add_allocation(allocation), Mode::Write);
        }
    });
}

// The event names the current device's legacy stream, for a pointer whose own device is unknown.
void commit_free(Recorder& recorder, const RuntimeCall& call,
                 const std::optional<TrackedBuffer>& freed, Work work) {
    work.source_queue = &call.legacy_stream(recorder);
    if (recorder.callbacks.is_undecided() && freed && !freed->is_pooled &&
        freed->device == work.source_queue->device) {
        recorder.callbacks.note_wait(recorder.queues.clock_of_device(*work.source_queue, false));
    }
    recorder.commit(work, call.origin(Operation::BufferFree));
    if (freed) {
        recorder.lifetimes.end_allocation(*freed);
        recorder.buffers.remove_allocation(*freed);
    }
}

} // namespace

void allocate_device(RuntimeCall& call) {
    allocate(call, Memory::Device);
}

void allocate_managed(RuntimeCall& call) {
    allocate(call, Memory::Managed);
}

void allocate_pinned(RuntimeCall& call) {
    allocate(call, Memory::Pinned);
}

void allocate_pinned_with_flags(RuntimeCall& call) {
    allocate(call, Memory::Pinned, (call.integer(2) & kWriteCombinedFlag) != 0);
}

void allocate_pitched(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        const std::size_t size = call.result<std::size_t>(1) * call.words[3];
        record_allocation(recorder, call,
                          describe_allocation(call, call.result<char*>(0), size, Memory::Device));
    });
}

// The extent is a large struct passed by value.
void allocate_volume(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        const auto memory = call.result<PitchedPointer>(0);
#if defined(__x86_64__)
        const std::size_t slices = call.words[8]; // On the stack, after six words of registers.
#else
        const std::size_t slices = call.pointer<Extent>(1)->slices;
#endif
        record_allocation(recorder, call,
                          describe_allocation(call, memory.start,
                                              memory.pitch * memory.rows * slices, Memory::Device));
    });
}

void allocate_async(RuntimeCall& call) {
    allocate_on_stream(call, 2);
}

void allocate_async_from_pool(RuntimeCall& call) {
    allocate_on_stream(call, 3);
}

void register_memory(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        if (!recorder.buffers.pin(call.pointer<char>(0))) {
            TrackedBuffer allocation =
                describe_allocation(call, call.pointer<char>(0), call.words[1], Memory::Pinned);
            allocation.is_registered = true;
            record_allocation(recorder, call, allocation);
        }
    });
}

void map_virtual_memory(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        TrackedBuffer mapping =
            describe_allocation(call, call.pointer<char>(0), call.words[1], Memory::Device);
        mapping.is_mapping = true;
        record_allocation(recorder, call, mapping);
    });
}

// Whether it waits is not documented, so it is taken neither for a wait nor for a free.
void unmap_virtual_memory(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) {
        recorder.buffers.release(call.pointer<char>(0), call.words[1]);
        recorder.lifetimes.end_mappings(call.pointer<char>(0), call.words[1]);
    });
    call.forward();
}

void map_to_device(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.buffers.add_second_address(call.pointer<char>(1), call.result<char*>(0));
    });
}

void free_memory(RuntimeCall& call) {
    if (call.words[0] == 0) {
        call.forward();
        return;
    }
    // A copy, because once the memory is free another thread can be given its address.
    std::optional<TrackedBuffer> freed;
    Work work{Operation::BufferFree};
    with_recorder([&](Recorder& recorder) {
        if (const TrackedBuffer* allocation =
                recorder.buffers.find_allocation(call.pointer<char>(0))) {
            work.buffer = &freed.emplace(*allocation);
            work.accesses = {{freed->place(0, freed->size), Mode::Free}};
        }
        recorder.prepare(work);
    });
    call.forward_then([&](Recorder& recorder) { commit_free(recorder, call, freed, work); });
}

void free_async(RuntimeCall& call) {
    std::optional<TrackedBuffer> freed;
    with_recorder([&](Recorder& recorder) {
        recorder.notice_stores();
        if (const TrackedBuffer* allocation =
                recorder.buffers.find_allocation(call.pointer<char>(0))) {
            freed = *allocation;
        }
    });
    call.forward_then([&](Recorder& recorder) {
        if (!freed) {
            return;
        }
        Queue& stream = call.stream(recorder, call.words[1]);
        submit_whole(recorder, call, Operation::BufferFreeAsync, stream, *freed, Mode::Free);
        if (!recorder.graphs.is_capturing(stream)) {
            recorder.lifetimes.end_allocation(*freed);
        }
        TrackedBuffer* current = recorder.buffers.find_allocation(freed->base);
        if (current != nullptr && current->id == freed->id) {
            current->is_released = true;
        }
    });
}

} // namespace hazard::runtime
