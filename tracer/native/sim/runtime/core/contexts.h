// The driver's contexts, and each thread's stack of them. The runtime API works in the same ones.
//
// A context only chooses the device: those of one device share its legacy stream and its memory.
#pragma once

#include <deque>

#include "sim/runtime/core/handles.h"

namespace hazard::standin {

struct Context {
    int device;
    bool primary;
    unsigned flags = 0;
    // A created context has one, until it is destroyed.
    int references = 0;
    bool held_by_runtime = false;

    bool active() const { return references > 0 || held_by_runtime; }
};

class Contexts {
  public:
    explicit Contexts(int devices);

    Context& create(int device, unsigned flags);
    Context& primary(int device) { return all_[static_cast<std::size_t>(device)]; }
    // It may have been destroyed.
    Context& known(Handle handle);
    Context& named(Handle handle);

  private:
    // The primary contexts come first. None is ever freed: it may be on another thread's stack.
    std::deque<Context> all_;
};

// These are about the calling thread.
Context* top_context();
Context& current_context();
void push_context(Context& context);
Context& pop_context();
// Replaces the top of the stack. Null only pops.
void set_context(Context* context);
// What the runtime API does when it chooses a device.
void adopt_context(Context& primary);

} // namespace hazard::standin
