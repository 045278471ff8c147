// The process's one recorder, and the rules for entering it from someone else's code.
#pragma once

#include <cerrno>

#include "common/symbols.h"
#include "recorder/core/recorder.h"
#include "recorder/support/light_mutex.h"

namespace hazard {

// Never destroyed: the host may call ggml from its own exit handlers.
inline std::atomic<Recorder*> the_recorder{nullptr};
inline LightMutex recorder_mutex;
inline thread_local bool holds_recorder = false;

// Starts the recorder if need be. Returns whether this thread's call can be recorded.
bool is_recording();

// The hook on one of ggml's exported functions.
class ExportedHook : public HiddenFunction {
  public:
    using HiddenFunction::HiddenFunction;

    // Probes ggml if need be. Returns whether the call to `function`, which the code at `caller`
    // is making, can be recorded.
    bool can_record(const void* caller, AnyFunction function) {
        return is_recording() &&
               (accepted_.load(std::memory_order_acquire) == function || accept(caller, function));
    }

  private:
    bool accept(const void* caller, AnyFunction function);

    std::atomic<AnyFunction> accepted_{nullptr};
};

// Holds the recorder for one thread. Empty when nothing is being recorded, and when this thread
// holds it already: the recorder's own calls into ggml come back through the hooks.
class RecorderLock {
  public:
    RecorderLock()
        : recorder_(holds_recorder ? nullptr : the_recorder.load(std::memory_order_acquire)) {
        if (recorder_ != nullptr) {
            holds_recorder = true;
            recorder_mutex.lock();
        }
    }
    ~RecorderLock() {
        if (recorder_ != nullptr) {
            recorder_mutex.unlock();
            holds_recorder = false;
        }
        errno = saved_errno_;
    }
    RecorderLock(const RecorderLock&) = delete;
    RecorderLock& operator=(const RecorderLock&) = delete;

    Recorder* get() const { return recorder_; }

  private:
    guards::Pause pause_;
    Recorder* const recorder_;
    int saved_errno_ = errno;
};

// A failure inside `action` ends the recording, never the host.
template <class Action> void with_recorder(Action action) noexcept {
    const RecorderLock lock;
    Recorder* recorder = lock.get();
    if (recorder == nullptr || recorder->spool.abandoned()) {
        return;
    }
    try {
        recorder->keep_segment_open();
        action(*recorder);
    } catch (...) {
        recorder->spool.abandon();
    }
}

// For code that does not hold the recorder.
inline void state_gap(GapKind kind, std::string_view detail) {
    if (is_recording()) {
        with_recorder([&](Recorder& recorder) { recorder.spool.gap(kind, detail); });
    }
}

// For work that allocates without holding the recorder.
template <class Action> void abandon_if_out_of_memory(Action action) {
    try {
        action();
    } catch (const std::bad_alloc&) {
        with_recorder([](Recorder& recorder) { recorder.spool.abandon(); });
    }
}

// For a process that is about to end by itself.
void finish_recording() noexcept;

// Valid once is_recording has returned true. Only for what is said to need no lock.
inline const Recorder& unlocked_recorder() {
    return *the_recorder.load(std::memory_order_acquire);
}

// Valid once can_record has returned true. Needs no lock.
inline const ggml::Api& ggml_api() {
    return unlocked_recorder().api;
}

// Marks the time that a thread spends inside a recorded call. Transfers and graphs that a backend
// runs in there are how it does the outer work, not more work.
class CallScope {
  public:
    CallScope() : is_outermost_(depth_++ == 0) {}
    ~CallScope() { --depth_; }
    CallScope(const CallScope&) = delete;
    CallScope& operator=(const CallScope&) = delete;

    static bool is_open() { return depth_ > 0; }
    bool is_outermost() const { return is_outermost_; }

  private:
    static inline thread_local int depth_ = 0;
    bool is_outermost_;
};

} // namespace hazard
