// The state of the stand-in, and the way into it.
#pragma once

#include <mutex>
#include <utility>

#include "standin/core/memory.h"
#include "standin/core/streams.h"

namespace hazard::standin {

constexpr int kMaxDevices = 16;
constexpr std::size_t kDeviceMemory = std::size_t{64} << 30;

// The handles that mean the per-thread stream. It depends on the symbol that was called.
enum class PerThread {
    Explicit,      // Plain names: only cudaStreamPerThread.
    Null,          // CUDA's _ptsz and _ptds: the null stream too.
    NullAndLegacy, // HIP's _spt: hipStreamLegacy as well.
};

struct ThreadState {
    int device;
    Status last_error;
    PerThread per_thread;
    Stream* streams[kMaxDevices];
};

extern thread_local ThreadState this_thread;

struct Runtime {
    Runtime();

    Stream& stream(Handle handle);
    void check_device(int device) const;
    void* allocate_on_device(MemoryKind kind, std::size_t size);

    const int devices;
    const bool integrated;
    std::recursive_mutex mutex;
    Memory memory;
    Streams streams;
    Handles<Event> events{Status::InvalidResourceHandle};
    Handles<Graph> graphs{Status::InvalidValue};
    Handles<Executable> executables{Status::InvalidValue};
    std::set<std::pair<int, int>> peers;
};

// Never destroyed: programs free their memory from static destructors.
Runtime& the_runtime();

// Runs the body of an exported function. One lock covers every call, and the work that it runs.
template <class Body> Status enter(PerThread per_thread, Body body) {
    Runtime& runtime = the_runtime();
    const std::lock_guard lock(runtime.mutex);
    this_thread.per_thread = per_thread;
    try {
        return body(runtime);
    } catch (const Failure& failure) {
        return this_thread.last_error = failure.status;
    }
}

} // namespace hazard::standin
