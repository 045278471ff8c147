// Where a guard could disturb the program, so that its stores go without stacks.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "recorder/host/guards/signals.h"

namespace hazard::guards {

// Before main. Go, liburing and libaio make system calls without the C library. A sanitizer has
// handlers of its own, and Valgrind cannot resume after a fault.
inline bool has_unsuitable_runtime() {
    constexpr const char* kMarks[] = {"crosscall2",    "_cgo_topofstack", "io_uring_queue_init",
                                      "io_queue_init", "__asan_init",     "__msan_init",
                                      "__tsan_init"};
    const auto is_defined = [](const char* name) { return dlsym(RTLD_DEFAULT, name) != nullptr; };
    const bool has_mark = std::any_of(std::begin(kMarks), std::end(kMarks), is_defined);
    dlerror();
    const char* preloaded = std::getenv("LD_PRELOAD");
    return has_mark || (preloaded != nullptr && std::strstr(preloaded, "vgpreload") != nullptr);
}

inline bool is_being_debugged() {
    char status[512] = {};
    const int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    const bool is_known = read(file, status, sizeof(status) - 1) > 0;
    close(file);
    return is_known && std::strstr(status, "TracerPid:\t0\n") == nullptr;
}

// Whether a debugger or another handler would get a fault first. For one thread at a time.
inline bool would_miss_faults() {
    constexpr std::chrono::milliseconds kTimeBetweenLooks{100};
    static std::chrono::steady_clock::time_point next_look;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look) {
        return !has_signals();
    }
    next_look = now + kTimeBetweenLooks;
    return !has_signals() || is_being_debugged();
}

} // namespace hazard::guards
