#include "recorder/cuda_hip/allocations.h"

#include <cstdlib>

namespace hazard::runtime {
namespace {

// The runtime's exit handler unmaps pinned memory. One that is registered after it runs before it.
void look_for_stores_before_runtime_exits() {
    [[maybe_unused]] static const int registered = std::atexit(finish_recording);
}

} // namespace

TrackedBuffer describe_allocation(const RuntimeCall& call, const char* base, std::size_t size,
                                  Memory memory) {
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

void record_allocation(Recorder& recorder, const RuntimeCall& call,
                       const TrackedBuffer& allocation) {
    if (allocation.memory == Memory::Pinned) {
        look_for_stores_before_runtime_exits();
    }
    if (allocation.size > 0) {
        EventRecord event = ordering_event(Operation::BufferAlloc, nullptr, nullptr);
        event.buffer = recorder.buffers.add_allocation(allocation).id;
        recorder.note(event, call.origin(Operation::BufferAlloc));
    }
}

} // namespace hazard::runtime
