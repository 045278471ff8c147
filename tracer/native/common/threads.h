// Threads of our own, and waits for others, inside someone else's process.
#pragma once

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace hazard {

// It is detached, and takes none of the host's signals. Returns whether it started.
inline bool start_quiet_thread(void* (*body)(void*), void* argument) {
    sigset_t all, own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    pthread_t thread;
    const bool started = pthread_create(&thread, nullptr, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &own, nullptr);
    if (started) {
        pthread_detach(thread);
    }
    return started;
}

// Polls, for a wait that must end even if the other side never comes. Returns whether it came.
template <class Condition> bool wait_until(std::chrono::milliseconds limit, Condition is_met) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    while (!is_met()) {
        if (std::chrono::steady_clock::now() > deadline) {
            return false;
        }
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return true;
}

} // namespace hazard
