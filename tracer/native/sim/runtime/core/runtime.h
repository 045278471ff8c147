// The state of the stand-in, and the way into it.
#pragma once

#include <mutex>
#include <utility>

#include "sim/runtime/core/contexts.h"
#include "sim/runtime/core/memory.h"
#include "sim/runtime/core/streams.h"

namespace hazard::standin {

constexpr int kMaxDevices = 16;
constexpr std::size_t kDeviceMemory = std::size_t{64} << 30;

// The handles that mean the per-thread stream. It depends on the symbol that was called.
enum class PerThread {
    Explicit,      // Plain names: only cudaStreamPerThread.
    Null,          // CUDA's _ptsz and _ptds: the null stream too.
    NullAndLegacy, // HIP's _spt: hipStreamLegacy as well.
};

// What a function does before its body.
enum class Layer {
    Runtime,      // Starts the driver, and gives the thread a context if it has none.
    RuntimeQuery, // Only starts the driver.
    Driver,       // Fails unless the driver has been started.
    EarlyDriver,  // Nothing.
};

struct ThreadState {
    // That of the current context, or of the last one.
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
    void synchronize(int device);
    void enable_peer(int peer);
    void disable_peer(int peer);

    void prepare(Layer layer);

    const int devices;
    const bool integrated;
    const bool hip;
    bool started = false;
    std::recursive_mutex mutex;
    Contexts contexts;
    Memory memory;
    Streams streams;
    Handles<Event> events{Status::InvalidResourceHandle};
    Handles<Graph> graphs{Status::InvalidValue};
    Handles<Executable> executables{Status::InvalidValue};
    std::set<std::pair<int, int>> peers;
};

// Never destroyed: programs free their memory from static destructors.
Runtime& the_runtime();

// What a call of that layer returns. Only the runtime API remembers its last error.
Status report(Layer layer, Status failure);

// Runs the body of an exported function. One lock covers every call, and the work that it runs,
// except for host callbacks. So other calls can take place during one that waits.
template <class Body> Status enter(Layer layer, PerThread per_thread, Body body) {
    Runtime& runtime = the_runtime();
    const std::lock_guard lock(runtime.mutex);
    this_thread.per_thread = per_thread;
    try {
        runtime.prepare(layer);
        return body(runtime);
    } catch (const Failure& failure) {
        return report(layer, failure.status);
    }
}

} // namespace hazard::standin
