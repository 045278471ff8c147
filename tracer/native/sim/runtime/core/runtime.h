// The state of the stand-in, and that of each thread. One lock covers every call and the work that
// it runs, except for host callbacks. So other calls can take place during one that waits.
//
// No work overlaps with the host. A call may wait for more than a real runtime's does, which hides
// nothing: findings come from the real rules. Capture modes are not enforced, and a destroyed
// context keeps its memory.
#pragma once

#include <utility>

#include "sim/runtime/core/callbacks.h"
#include "sim/runtime/core/memory.h"
#include "sim/runtime/core/streams.h"

namespace hazard::standin {

#ifdef HAZARD_HIP
constexpr bool kIsHip = true;
#else
constexpr bool kIsHip = false;
#endif
constexpr int kMaxDevices = 16;

// A driver's context, which the runtime API works in too. It only chooses the device: the contexts
// of one device share its legacy stream and its memory.
struct Context {
    int device;
    bool primary;
    unsigned flags = 0;
    int references = 0; // A created context has one, until it is destroyed.
    bool held_by_runtime = false;

    bool active() const { return references > 0 || held_by_runtime; }
};

// The handles that mean the per-thread stream. It depends on the symbol that was called.
enum class PerThread {
    Explicit,      // Plain names: only cudaStreamPerThread.
    Null,          // CUDA's _ptsz and _ptds: the null stream too.
    NullAndLegacy, // HIP's _spt: hipStreamLegacy as well.
};

// It has no destructor, because programs make calls while their threads end.
struct ThreadState {
    struct ContextStack {
        Context* context;
        ContextStack* below;
    }* contexts;
    int device; // That of the current context, or of the last one.
    Status last_error;
    PerThread per_thread;
    Stream* streams[kMaxDevices];
};

inline thread_local ThreadState this_thread{};

struct Runtime {
    Runtime();
    Stream& open_stream(int device, bool blocking = true, int priority = 0,
                        Context* context = nullptr);

    const int devices;
    const bool integrated;
    bool started = false; // Whether the driver has been initialised.
    bool used = false;    // Whether any work has been submitted.
    std::recursive_mutex mutex;
    simulator::Scheduler scheduler;
    Callbacks callbacks{scheduler, mutex};
    Memory memory;
    // The primary contexts come first. None is ever freed: it may be on another thread's stack.
    std::deque<Context> contexts;
    // The legacy streams come first, one for each device.
    std::vector<std::unique_ptr<Stream>> streams;
    std::set<std::pair<int, int>> peers;
};

// Never destroyed: programs free their memory from static destructors.
inline Runtime& state() {
    static Runtime& runtime = *new Runtime;
    return runtime;
}

inline Context& primary_context(int device) {
    return state().contexts[static_cast<std::size_t>(device)];
}

// The context that a handle names. Only `known_context` accepts a destroyed one.
Context& known_context(Context* handle);
Context& resolve(Context* handle);

// These are about the calling thread.
Context* top_context();
Context& current_context();
void push_context(Context& context);
Context& pop_context();
// Replaces the top of the stack. Null only pops.
void set_context(Context* context);
// Makes the device's primary context current, as the runtime API does.
void use_primary_context(int device);

} // namespace hazard::standin
