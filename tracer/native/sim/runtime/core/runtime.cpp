#include "sim/runtime/core/runtime.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "common/threads.h"
#include "sim/ggml/notes.h"

namespace hazard::standin {
namespace {

using simulator::setting;

// Another thread, such as a helper, may be running work.
void before_fork() {
    state().mutex.lock();
    await_starting_threads();
}

// The lock knows its owner by a thread id, which has changed.
void after_fork_in_child() {
    new (&state().mutex) std::recursive_mutex;
    state().callbacks.restart_in_child();
}

} // namespace

Runtime::Runtime()
    : devices(std::clamp(std::atoi(setting("HAZARD_TRACE_DEVICES")), 1, kMaxDevices)),
      integrated(std::string_view(setting("HAZARD_TRACE_SIMULATE")) == "hip-apu") {
    for (int device = 0; device < devices; ++device) {
        contexts.push_back({device, true});
        open_stream(device);
    }
    simulator::note("installed");
    pthread_atfork(before_fork, [] { state().mutex.unlock(); }, after_fork_in_child);
}

Stream& Runtime::open_stream(int device, bool blocking, int priority, Context* context) {
    Stream stream{device, blocking, priority, context, scheduler.open_queue()};
    return *streams.emplace_back(std::make_unique<Stream>(std::move(stream)));
}

Context& known_context(Context* handle) {
    const auto is_it = [&](const Context& context) { return &context == handle; };
    require(std::any_of(state().contexts.begin(), state().contexts.end(), is_it),
            Status::InvalidContext);
    return *handle;
}

Context& resolve(Context* handle) {
    require(known_context(handle).active(), Status::ContextIsDestroyed);
    return *handle;
}

Context* top_context() {
    return this_thread.contexts != nullptr ? this_thread.contexts->context : nullptr;
}

Context& current_context() {
    Context* top = top_context();
    require(top != nullptr, Status::InvalidContext);
    require(top->active(), Status::ContextIsDestroyed);
    return *top;
}

void push_context(Context& context) {
    this_thread.contexts = new ThreadState::ContextStack{&context, this_thread.contexts};
    this_thread.device = context.device;
}

Context& pop_context() {
    Context* popped = top_context();
    require(popped != nullptr, Status::InvalidContext);
    delete std::exchange(this_thread.contexts, this_thread.contexts->below);
    if (const Context* top = top_context()) {
        this_thread.device = top->device;
    }
    return *popped;
}

void set_context(Context* context) {
    if (top_context() != nullptr) {
        pop_context();
    }
    if (context != nullptr) {
        push_context(*context);
    }
}

void use_primary_context(int device) {
    primary_context(device).held_by_runtime = true;
    set_context(&primary_context(device));
}

} // namespace hazard::standin
