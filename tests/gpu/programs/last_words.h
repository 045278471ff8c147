// Prints the stack when the program crashes, or is stopped because it hangs. Whoever reads the
// report cannot attach a debugger.
#pragma once

#include <execinfo.h>
#include <unistd.h>

#include <csignal>
#include <initializer_list>

namespace gpu {

inline void print_stack_and_die(int number) {
    constexpr int kMostFrames = 32;
    void* frames[kMostFrames];
    backtrace_symbols_fd(frames, backtrace(frames, kMostFrames), STDERR_FILENO);
    std::signal(number, SIG_DFL);
    std::raise(number);
}

inline void print_stack_at_death() {
    void* frame = nullptr;
    backtrace(&frame, 1); // The first call loads a library, which a signal handler must not.
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGTERM}) {
        std::signal(number, print_stack_and_die);
    }
}

} // namespace gpu
