// Notes that the process ended by itself, and looks for direct stores one last time. No event that
// is already recorded depends on this.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "recorder/core/entry.h"

namespace hazard {
namespace {

// Looked up in advance: _exit may be called from a signal handler.
AnyFunction real_exit = nullptr;

// Null in a child that shares or has copied its parent's memory without a fork handler.
Recorder* own_recorder() {
    Recorder* recorder = the_recorder.load(std::memory_order_acquire);
    return recorder != nullptr && recorder->spool.belongs_to_this_process() ? recorder : nullptr;
}

void record_exit(int status, void* = nullptr) noexcept {
    if (Recorder* recorder = own_recorder()) {
        recorder->spool.mark_exited(status);
    }
}

// A handler that is registered this early runs after every destructor, any of which may yet crash.
__attribute__((constructor)) void prepare_for_exit() {
    real_exit = reinterpret_cast<AnyFunction>(find_definition("_exit", nullptr));
    on_exit(record_exit, nullptr);
}

__attribute__((destructor)) void note_exit() {
    finish_recording();
}

[[noreturn]] void leave(int status) {
    finish_recording();
    record_exit(status);
    if (real_exit != nullptr) {
        Arguments{{static_cast<Word>(status)}}.forward(real_exit);
    }
    for (;;) {
        syscall(SYS_exit_group, status);
    }
}

} // namespace

// The caller may be a signal handler, so this waits for no lock.
void finish_recording() noexcept {
    Recorder* recorder = own_recorder();
    if (recorder == nullptr || holds_recorder || !recorder_mutex.try_lock()) {
        return;
    }
    holds_recorder = true;
    try {
        recorder->finish();
    } catch (...) {
        recorder->spool.abandon();
    }
    holds_recorder = false;
    recorder_mutex.unlock();
}

HAZARD_EXPORT void _exit(int status) {
    leave(status);
}

HAZARD_EXPORT void _Exit(int status) noexcept {
    leave(status);
}

} // namespace hazard
