// The processor time of the calling thread, in the kernel too. Other programs do not add to it.
#pragma once

#include <ctime>

inline double thread_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

template <class Action> double seconds_of(Action action) {
    const double start = thread_seconds();
    action();
    return thread_seconds() - start;
}
