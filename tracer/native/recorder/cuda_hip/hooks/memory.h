// Allocation and free of every kind of runtime memory.
#pragma once

#include <cstdlib>

#include "recorder/cuda_hip/call.h"
#include "recorder/cuda_hip/structs.h"
#include "recorder/pytorch/operator_call.h"

namespace hazard::runtime {

// A buffer that is named for the call, and lies on the current device.
inline TrackedBuffer new_allocation(const RuntimeCall& call, const char* base, std::size_t size,
                                    Memory memory = Memory::Device) {
    TrackedBuffer allocation;
    allocation.base = base;
    allocation.size = size;
    allocation.memory = memory;
    allocation.is_borrowed = true; // The runtime releases it unasked, on reset and at exit.
    allocation.name = call.function->name;
    allocation.backend = backend_name(call.function->layer);
    allocation.device = current_device_name(call.function->layer);
    return allocation;
}

inline void record_allocation(Recorder& recorder, const RuntimeCall& call,
                              const TrackedBuffer& allocation) {
    if (allocation.memory == Memory::Pinned) {
        // The runtime's exit handler unmaps pinned memory. This later one runs before it.
        [[maybe_unused]] static const int registered = std::atexit(finish_recording);
        pytorch::has_pinned_memory = true;
    }
    if (allocation.size > 0) {
        EventRecord event = ordering_event(Operation::BufferAlloc, nullptr, nullptr);
        event.buffer = recorder.buffers.add_allocation(allocation).id;
        recorder.note(event, call.origin(Operation::BufferAlloc));
    }
}

inline void allocate(Recorder& recorder, const RuntimeCall& call, Memory memory) {
    record_allocation(recorder, call,
                      new_allocation(call, call.result<char*>(0), call.words[1], memory));
    if (memory == Memory::Managed && !guards::watches_reads) {
        recorder.spool.gap(gaps::kUnwatched, "the host's direct accesses to managed memory are not "
                                             "watched; --watch-reads watches them");
    }
}

inline void allocate_pinned_with_flags(Recorder& recorder, const RuntimeCall& call) {
    TrackedBuffer pinned =
        new_allocation(call, call.result<char*>(0), call.words[1], Memory::Pinned);
    pinned.is_write_combined = call.has_flag(2, kWriteCombinedFlag);
    record_allocation(recorder, call, pinned);
}

inline void allocate_pitched(Recorder& recorder, const RuntimeCall& call) {
    const std::size_t size = call.result(1) * call.words[3];
    record_allocation(recorder, call, new_allocation(call, call.result<char*>(0), size));
}

// The extent is a large struct passed by value.
inline void allocate_volume(Recorder& recorder, const RuntimeCall& call) {
#if defined(__x86_64__)
    const std::size_t slices = call.words[8]; // On the stack, after six words of registers.
#else
    const std::size_t slices = call.pointer<Extent>(1)->slices;
#endif
    const auto [start, pitch, width, rows] = call.result<PitchedPointer>(0);
    record_allocation(recorder, call, new_allocation(call, start, pitch * rows * slices));
}

inline void register_memory(Recorder& recorder, const RuntimeCall& call) {
    if (!recorder.buffers.pin(call.pointer(0))) {
        TrackedBuffer pinned = new_allocation(call, call.pointer(0), call.words[1], Memory::Pinned);
        pinned.is_registered = true;
        record_allocation(recorder, call, pinned);
    }
}

inline void map_to_device(Recorder& recorder, const RuntimeCall& call) {
    recorder.buffers.add_second_address(call.pointer(1), call.result<char*>(0));
}

inline void map_virtual_memory(Recorder& recorder, const RuntimeCall& call) {
    TrackedBuffer mapping = new_allocation(call, call.pointer(0), call.words[1]);
    mapping.is_mapping = true;
    record_allocation(recorder, call, mapping);
}

// Whether it waits is not documented, so it is taken neither for a wait nor for a free.
inline void unmap_virtual_memory(Recorder& recorder, const RuntimeCall& call) {
    recorder.buffers.release(call.pointer(0), call.words[1]);
    recorder.lifetimes.end_mappings(call.pointer(0), call.words[1]);
}

// A copy, because once the memory is free another thread can be given its address.
inline std::optional<TrackedBuffer> allocation_to_free(Recorder& recorder, const char* base) {
    const TrackedBuffer* allocation = recorder.buffers.find_allocation(base);
    return allocation != nullptr ? std::optional(*allocation) : std::nullopt;
}

// The event names the current device's legacy stream, for a pointer whose own device is unknown.
inline void free_memory(RuntimeCall& call) {
    if (call.words[0] == 0) {
        call.forward();
        return;
    }
    std::optional<TrackedBuffer> freed;
    Work work{Operation::BufferFree};
    with_recorder([&](Recorder& recorder) {
        if ((freed = allocation_to_free(recorder, call.pointer(0)))) {
            work.buffer = &*freed;
            work.accesses = {{freed->place(0, freed->size), Mode::Free}};
        }
        recorder.prepare(work);
    });
    call.forward_then([&](Recorder& recorder) {
        const Queue& legacy = *(work.source_queue = &call.legacy_stream(recorder));
        if (recorder.callbacks.is_undecided() && freed && !freed->is_pooled &&
            freed->device == legacy.device) {
            recorder.callbacks.note_wait(recorder.queues.clock_of_device(legacy, false));
        }
        recorder.commit(work, call.origin(Operation::BufferFree));
        if (freed) {
            recorder.lifetimes.end_allocation(*freed);
            recorder.buffers.remove_allocation(*freed);
        }
    });
}

// Allocation and free in stream order count as writes at their place in the stream. Returns false
// if that is captured.
inline bool commit_in_stream(Recorder& recorder, const Origin& origin, Queue& stream,
                             const TrackedBuffer& allocation, Mode mode) {
    if (recorder.graphs.is_capturing(stream)) {
        recorder.spool.gap(gaps::kGraphs,
                           "the allocations and frees inside a captured graph are not checked");
        return false;
    }
    Work work{origin.operation, &stream, {{allocation.place(0, allocation.size), mode}}};
    work.buffer = &allocation;
    recorder.commit(work, origin);
    return true;
}

inline void allocate_async(Recorder& recorder, const RuntimeCall& call, unsigned stream_argument) {
    Queue& stream = call.stream(recorder, stream_argument);
    TrackedBuffer pooled = new_allocation(call, call.result<char*>(0), call.words[1]);
    pooled.device = stream.device;
    pooled.is_pooled = true;
    pooled.is_of_graph = recorder.graphs.is_capturing(stream);
    if (pooled.size > 0) {
        commit_in_stream(recorder, call.origin(Operation::BufferAllocAsync), stream,
                         recorder.buffers.add_allocation(pooled), Mode::Write);
    }
}

inline void free_async(RuntimeCall& call) {
    std::optional<TrackedBuffer> freed;
    with_recorder([&](Recorder& recorder) {
        recorder.notice_stores();
        freed = allocation_to_free(recorder, call.pointer(0));
    });
    if (!call.forward() || !freed) {
        return;
    }
    with_recorder([&](Recorder& recorder) {
        if (commit_in_stream(recorder, call.origin(Operation::BufferFreeAsync),
                             call.stream(recorder, 1), *freed, Mode::Free)) {
            recorder.lifetimes.end_allocation(*freed);
        }
        TrackedBuffer* current = recorder.buffers.find_allocation(freed->base);
        if (current != nullptr && current->id == freed->id) {
            current->is_released = true;
        }
    });
}

} // namespace hazard::runtime
