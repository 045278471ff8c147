// Notes that the process ended by itself, and looks for direct stores one last time. No event that
// is already recorded depends on this.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "common/symbols.h"
#include "recorder/core/entry.h"

namespace hazard {
namespace {

// Looked up in advance: _exit may be called from a signal handler.
AnyFunction real_exit = nullptr;

__attribute__((constructor)) void find_real_exit() {
    real_exit = reinterpret_cast<AnyFunction>(find_definition("_exit", nullptr));
}

// A handler that is registered this early runs after every destructor, any of which may yet crash.
__attribute__((constructor)) void ask_for_exit_status() {
    on_exit([](int status, void*) { record_exit(status); }, nullptr);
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
} // namespace hazard

HAZARD_EXPORT void _exit(int status) {
    hazard::leave(status);
}

HAZARD_EXPORT void _Exit(int status) noexcept {
    hazard::leave(status);
}
