#include "sim/runtime/core/contexts.h"

#include <algorithm>

#include "sim/runtime/core/runtime.h"

namespace hazard::standin {
namespace {

struct Binding {
    Context* context;
    Binding* below;
};

// A list with no destructor, because programs make calls while their threads end.
thread_local Binding* top = nullptr;

} // namespace

Contexts::Contexts(int devices) {
    for (int device = 0; device < devices; ++device) {
        all_.push_back({device, true});
    }
}

Context& Contexts::create(int device, unsigned flags) {
    return all_.emplace_back(Context{device, false, flags, 1});
}

Context& Contexts::known(Handle handle) {
    const auto found =
        std::find_if(all_.begin(), all_.end(), [&](const Context& one) { return &one == handle; });
    require(found != all_.end(), Status::InvalidContext);
    return *found;
}

Context& Contexts::named(Handle handle) {
    Context& context = known(handle);
    require(context.active(), Status::ContextIsDestroyed);
    return context;
}

Context* top_context() {
    return top != nullptr ? top->context : nullptr;
}

Context& current_context() {
    require(top != nullptr, Status::InvalidContext);
    require(top->context->active(), Status::ContextIsDestroyed);
    return *top->context;
}

void push_context(Context& context) {
    top = new Binding{&context, top};
    this_thread.device = context.device;
}

Context& pop_context() {
    require(top != nullptr, Status::InvalidContext);
    Context& popped = *top->context;
    delete std::exchange(top, top->below);
    if (top != nullptr) {
        this_thread.device = top->context->device;
    }
    return popped;
}

void set_context(Context* context) {
    if (top != nullptr) {
        pop_context();
    }
    if (context != nullptr) {
        push_context(*context);
    }
}

void adopt_context(Context& primary) {
    primary.held_by_runtime = true;
    set_context(&primary);
}

} // namespace hazard::standin
