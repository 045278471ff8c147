// The system's ids of threads.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace hazard {

inline thread_local std::uint32_t cached_thread_id = 0;

inline std::uint32_t thread_id() {
    if (cached_thread_id == 0) {
        cached_thread_id = static_cast<std::uint32_t>(syscall(SYS_gettid));
    }
    return cached_thread_id;
}

// In the child of a fork.
inline void forget_thread_id() {
    cached_thread_id = 0;
}

inline bool has_ended(std::uint32_t thread) {
    return syscall(SYS_tgkill, getpid(), thread, 0) != 0 && errno == ESRCH;
}

} // namespace hazard
