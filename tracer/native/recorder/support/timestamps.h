// The system's clocks, in nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>

namespace hazard {

inline std::uint64_t time_on(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 +
           static_cast<std::uint64_t>(now.tv_nsec);
}

inline std::uint64_t monotonic_time() {
    return time_on(CLOCK_MONOTONIC);
}

inline std::uint64_t wall_time() {
    return time_on(CLOCK_REALTIME);
}

} // namespace hazard
