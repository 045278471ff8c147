// Allocation and free of every kind of runtime memory.
#include <cstdlib>
#include <optional>

#include "recorder/runtime/hooks.h"
#include "recorder/runtime/structs.h"

namespace hazard::runtime {
namespace {

TrackedBuffer describe(const RuntimeCall& call, const char* base, std::size_t size, Memory memory) {
    TrackedBuffer allocation;
    allocation.base = base;
    allocation.size = size;
    allocation.memory = memory;
    allocation.is_borrowed = true; // The runtime releases it unasked, on reset and at exit.
    allocation.name = call.function.name;
    allocation.backend = backend_name(call.function.layer);
    allocation.device = device_name(call.function.layer, current_device(call.function.layer));
    return allocation;
}

// The runtime's exit handler unmaps pinned memory. One that is registered after it runs before it.
void look_for_stores_before_runtime_exits() {
    [[maybe_unused]] static const int registered = std::atexit(finish_recording);
}

void add(Recorder& recorder, const RuntimeCall& call, const TrackedBuffer& allocation) {
    if (allocation.memory == Memory::Pinned) {
        look_for_stores_before_runtime_exits();
    }
    if (allocation.size > 0) {
        EventRecord event = ordering_event(Operation::BufferAlloc, nullptr, nullptr);
        event.buffer = recorder.buffers.add_allocation(allocation).id;
        recorder.note(event, call.origin(Operation::BufferAlloc));
    }
}

void allocate(RuntimeCall& call, Memory memory, bool is_write_combined = false) {
    call.forward_then([&](Recorder& recorder) {
        TrackedBuffer allocation = describe(call, call.result<char*>(0), call.words[1], memory);
        allocation.is_write_combined = is_write_combined;
        add(recorder, call, allocation);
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
            describe(call, call.result<char*>(0), call.words[1], Memory::Device);
        allocation.device = stream.device;
        allocation.is_pooled = true;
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
    recorder.commit(work, call.origin(Operation::BufferFree));
    if (freed) {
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
        add(recorder, call, describe(call, call.result<char*>(0), size, Memory::Device));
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
                describe(call, call.pointer<char>(0), call.words[1], Memory::Pinned);
            allocation.is_registered = true;
            add(recorder, call, allocation);
        }
    });
}

void map_virtual_memory(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        add(recorder, call, describe(call, call.pointer<char>(0), call.words[1], Memory::Device));
    });
}

// Whether it waits is not documented, so it is taken neither for a wait nor for a free.
void unmap_virtual_memory(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) {
        recorder.buffers.release(call.pointer<char>(0), call.words[1]);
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
        TrackedBuffer* current = recorder.buffers.find_allocation(freed->base);
        if (current != nullptr && current->id == freed->id) {
            current->is_released = true;
        }
    });
}

} // namespace hazard::runtime
