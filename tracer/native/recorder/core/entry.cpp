#include "recorder/core/entry.h"

#include <cstdlib>

#include "common/isolated.h"
#include "common/threads.h"

namespace hazard {
namespace {

constexpr std::chrono::seconds kPatienceWithProbe{2};

enum class Binding { NotTried, Bound, Failed };

std::atomic<Binding> ggml_binding{Binding::NotTried};
std::atomic<bool> is_ggml_being_probed{false};
std::atomic<void*> plugins_anchor{nullptr};
thread_local bool is_starting = false;
thread_local bool locked_for_fork = false;

void before_fork() {
    locked_for_fork = !holds_recorder;
    if (locked_for_fork) {
        holds_recorder = true;
        recorder_mutex.lock();
        await_starting_threads();
        the_recorder.load()->spool.before_fork();
    }
}

void after_fork() {
    if (locked_for_fork) {
        the_recorder.load()->spool.after_fork();
        recorder_mutex.unlock();
        holds_recorder = false;
    }
}

void after_fork_in_child() {
    starting_threads = 0;
    if (locked_for_fork) {
        the_recorder.load()->restart_in_child();
    }
    after_fork();
}

void start_recording(const char* directory) {
    auto* started = new Recorder(directory);
    Recorder* none = nullptr;
    if (the_recorder.compare_exchange_strong(none, started)) {
        pthread_atfork(before_fork, after_fork, after_fork_in_child);
    } else {
        delete started;
    }
}

// No lock is held while probing: it calls the loader, and a library's constructor may call ggml.
// So a thread waits only a while for another's probe, then makes its own, and the first one wins.
void bind_ggml(const void* caller) {
    const auto is_decided = [] { return ggml_binding != Binding::NotTried; };
    if (is_ggml_being_probed.exchange(true) && wait_until(kPatienceWithProbe, is_decided)) {
        return;
    }
    ggml::Api api;
    const std::string problem = api.load(caller);
    // In a static ggml, some calls of that function are inlined.
    const bool frees_are_seen =
        api.library.handle != nullptr &&
        calls_through_linker(api.library.handle, "ggml_backend_buffer_free");
    with_recorder([&](Recorder& recorder) {
        if (ggml_binding != Binding::NotTried) {
            return;
        }
        if (!problem.empty()) {
            recorder.spool.gap(gaps::kLayout, problem);
            return;
        }
        if (!frees_are_seen) {
            recorder.watch.distrust_buffers();
            recorder.buffers.publish_objects();
        }
        recorder.api = api;
        ggml_binding = Binding::Bound;
    });
    Binding not_tried = Binding::NotTried;
    ggml_binding.compare_exchange_strong(not_tried, Binding::Failed);
}

template <class Step> void start_guarded(Step step) noexcept {
    const int saved_errno = errno;
    is_starting = true;
    try {
        step();
    } catch (...) {
        // Out of memory. The next call tries again.
    }
    is_starting = false;
    errno = saved_errno;
}

// A static ggml shares its objects with the ggml that its plugins bring along.
bool accept_plugins_ggml(ggml::Library library) {
    const ggml::Api& api = ggml_api();
    ggml::Layout layout{};
    if (api.library.linked_in == nullptr || library.find("ggml_backend_unload") != nullptr ||
        !probe_layout(library, layout).empty() || layout.slots != api.layout.slots) {
        return false;
    }
    with_recorder(
        [&](Recorder& recorder) { recorder.api.plugins_plain_clear = layout.plain_buffer_clear; });
    return true;
}

// A function that is not in the global scope may belong to a second ggml with another layout.
bool belongs_to_probed_library(AnyFunction function) {
    const auto library = ggml::Library::at(reinterpret_cast<const void*>(function));
    void* own_anchor = library.find("ggml_nbytes");
    bool is_usable = own_anchor == nullptr ||
                     to_word(own_anchor) == to_word(ggml_api().byte_count) ||
                     own_anchor == plugins_anchor;
    if (!is_usable) {
        start_guarded([&] { is_usable = accept_plugins_ggml(library); });
        plugins_anchor = is_usable ? own_anchor : plugins_anchor.load();
    }
    if (!is_usable) {
        state_gap(gaps::kLost,
                  "the process loaded a second copy of ggml, whose calls are not recorded");
    }
    return is_usable;
}

// An exception that a backend throws passes through the hooks, where this library's own copy of
// the unwinder handles it. That copy fills its tables only when it first walks a stack itself.
__attribute__((constructor)) void prime_unwinder() {
    unwind_stack();
}

[[gnu::cold]] bool start_if_asked_to() {
    if (const char* directory = std::getenv("HAZARD_TRACE_SPOOL")) {
        start_guarded([&] { start_recording(directory); });
    }
    return the_recorder.load(std::memory_order_acquire) != nullptr;
}

} // namespace

bool is_recording() {
    if (is_starting || holds_recorder || hazard_is_isolated.load(std::memory_order_relaxed)) {
        return false;
    }
    return the_recorder.load(std::memory_order_acquire) != nullptr || start_if_asked_to();
}

[[gnu::cold]] bool ExportedHook::accept(const void* caller, AnyFunction function) {
    if (ggml_binding == Binding::NotTried) {
        start_guarded([&] { bind_ggml(caller); });
    }
    const bool usable = ggml_binding == Binding::Bound && belongs_to_probed_library(function);
    if (usable) {
        accepted_.store(function, std::memory_order_release);
    }
    return usable;
}

} // namespace hazard
