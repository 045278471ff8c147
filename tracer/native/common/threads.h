// Threads of our own, and waits for others, inside someone else's process.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <new>
#include <thread>

namespace hazard {

// How many of our threads have been created and have not reached their own code.
inline std::atomic<int> starting_threads{0};

// It is detached, and takes none of the host's signals. Returns whether it started.
template <class Body> bool start_quiet_thread(Body body) {
    const auto run = [](void* given) -> void* {
        Body own = std::move(*static_cast<Body*>(given));
        delete static_cast<Body*>(given);
        --starting_threads;
        own();
        return nullptr;
    };
    auto* start = new (std::nothrow) Body(std::move(body));
    if (start == nullptr) {
        return false;
    }
    ++starting_threads;
    sigset_t all, own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    pthread_t thread;
    const bool started = pthread_create(&thread, nullptr, run, start) == 0;
    pthread_sigmask(SIG_SETMASK, &own, nullptr);
    if (started) {
        pthread_detach(thread);
    } else {
        --starting_threads;
        delete start;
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

// Call it before a fork. A thread allocates as it starts, and some allocators, such as that of GCC
// 12's AddressSanitizer, would stay locked in the child.
inline void await_starting_threads() {
    wait_until(std::chrono::seconds(1), [] { return starting_threads <= 0; });
}

} // namespace hazard
