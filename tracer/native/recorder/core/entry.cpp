#include "recorder/core/entry.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "common/isolated.h"
#include "common/threads.h"

namespace hazard {
namespace {

constexpr std::chrono::seconds kPatienceWithProbe{2};

enum class Binding { NotTried, Bound, Failed };

// Never destroyed: the host may call ggml from its own exit handlers.
struct Recording {
    ggml::Api api;
    std::atomic<Binding> binding{Binding::NotTried};
    std::atomic<bool> is_being_probed{false};
    Recorder recorder;

    explicit Recording(const char* directory)
        : recorder(api, SpoolSettings::from_environment(directory)) {}
};

std::atomic<Recording*> recording{nullptr};
std::mutex recorder_mutex;
thread_local bool holds_recorder = false;
thread_local bool is_starting = false;
thread_local int call_depth = 0;
thread_local bool locked_for_fork = false;

void before_fork() {
    locked_for_fork = !holds_recorder;
    if (locked_for_fork) {
        holds_recorder = true;
        recorder_mutex.lock();
        await_starting_threads();
        recording.load()->recorder.spool.before_fork();
    }
}

void after_fork() {
    if (locked_for_fork) {
        recording.load()->recorder.spool.after_fork();
        recorder_mutex.unlock();
        holds_recorder = false;
    }
}

void after_fork_in_child() {
    starting_threads = 0;
    if (locked_for_fork) {
        recording.load()->recorder.restart_in_child();
    }
    after_fork();
}

void start_recording(const char* directory) {
    auto* started = new Recording(directory);
    Recording* none = nullptr;
    if (recording.compare_exchange_strong(none, started)) {
        pthread_atfork(before_fork, after_fork, after_fork_in_child);
    } else {
        delete started;
    }
}

// No lock is held while probing: it calls the loader, and a library's constructor may call ggml.
// So a thread waits only a while for another's probe, then makes its own, and the first one wins.
void bind_ggml(Recording& started, const void* caller) {
    const auto is_decided = [&] { return started.binding != Binding::NotTried; };
    if (started.is_being_probed.exchange(true) && wait_until(kPatienceWithProbe, is_decided)) {
        return;
    }
    ggml::Api api;
    const std::string problem = api.load(caller);
    const bool frees_are_seen =
        problem.empty() && calls_through_linker(api.library, "ggml_backend_buffer_free");
    with_recorder([&](Recorder& recorder) {
        if (started.binding != Binding::NotTried) {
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
        started.api = api;
        started.binding = Binding::Bound;
    });
    Binding not_tried = Binding::NotTried;
    started.binding.compare_exchange_strong(not_tried, Binding::Failed);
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

// A function that is not in the global scope may belong to a second ggml with another layout.
bool belongs_to_probed_library(const Recording& started, AnyFunction function) {
    void* library = library_at(reinterpret_cast<const void*>(function));
    void* own_anchor = ggml::FunctionLoader(library).find("ggml_nbytes");
    if (own_anchor != nullptr && to_word(own_anchor) != to_word(started.api.byte_count)) {
        with_recorder([](Recorder& recorder) {
            recorder.spool.gap(
                gaps::kLost,
                "the process loaded a second copy of ggml, whose calls are not recorded");
        });
        return false;
    }
    return true;
}

// An exception that a backend throws passes through the hooks, where this library's own copy of
// the unwinder handles it. That copy fills its tables only when it first walks a stack itself.
__attribute__((constructor)) void prime_unwinder() {
    unwind_stack();
}

} // namespace

bool is_recording() {
    if (is_starting || holds_recorder || hazard_is_isolated.load(std::memory_order_relaxed)) {
        return false;
    }
    if (recording.load(std::memory_order_acquire) == nullptr) {
        if (const char* directory = std::getenv("HAZARD_TRACE_SPOOL")) {
            start_guarded([&] { start_recording(directory); });
        }
    }
    return recording.load(std::memory_order_acquire) != nullptr;
}

bool ExportedHook::can_record(const void* caller, AnyFunction function) {
    if (!is_recording()) {
        return false;
    }
    if (accepted_.load(std::memory_order_acquire) == function) {
        return true;
    }
    Recording& started = *recording.load(std::memory_order_acquire);
    if (started.binding == Binding::NotTried) {
        start_guarded([&] { bind_ggml(started, caller); });
    }
    const bool usable =
        started.binding == Binding::Bound && belongs_to_probed_library(started, function);
    if (usable) {
        accepted_.store(function, std::memory_order_release);
    }
    return usable;
}

// The caller may be a signal handler, or a child that shares or has copied its parent's memory
// without a fork handler. So this waits for no lock, and checks whose spool it is.
void finish_recording() noexcept {
    Recording* started = recording.load(std::memory_order_acquire);
    if (started == nullptr || !started->recorder.spool.belongs_to_this_process()) {
        return;
    }
    if (!holds_recorder && recorder_mutex.try_lock()) {
        holds_recorder = true;
        try {
            started->recorder.finish();
        } catch (...) {
            started->recorder.spool.abandon();
        }
        holds_recorder = false;
        recorder_mutex.unlock();
    }
}

void record_exit(int status) noexcept {
    Recording* started = recording.load(std::memory_order_acquire);
    if (started != nullptr && started->recorder.spool.belongs_to_this_process()) {
        started->recorder.spool.mark_exited(status);
    }
}

const Recorder& unlocked_recorder() {
    return recording.load(std::memory_order_acquire)->recorder;
}

const ggml::Api& ggml_api() {
    return recording.load(std::memory_order_acquire)->api;
}

RecorderLock::RecorderLock() {
    Recording* started = recording.load(std::memory_order_acquire);
    if (started != nullptr && !holds_recorder) {
        holds_recorder = true;
        recorder_mutex.lock();
        recorder_ = &started->recorder;
    }
}

RecorderLock::~RecorderLock() {
    if (recorder_ != nullptr) {
        recorder_mutex.unlock();
        holds_recorder = false;
    }
    errno = saved_errno_;
}

bool CallScope::is_open() {
    return call_depth > 0;
}

CallScope::CallScope() : is_outermost_(call_depth++ == 0) {}

CallScope::~CallScope() {
    --call_depth;
}

} // namespace hazard
