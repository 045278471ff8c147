// A mutex that takes one atomic instruction for each use, where the C library's takes two.
//
// Such an instruction waits for all the stores before it, and at an unlock those are the spool's,
// which miss the cache. A plain store can pass a thread that is just falling asleep, so a sleeper
// also wakes by itself.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>

namespace hazard {

class LightMutex {
  public:
    bool try_lock() { return is_locked_.exchange(1, std::memory_order_acquire) == 0; }

    void lock() {
        if (!try_lock()) {
            sleep_until_locked();
        }
    }

    void unlock() {
        is_locked_.store(0, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (may_have_sleepers_.load(std::memory_order_relaxed)) {
            wake_one();
        }
    }

  private:
    static constexpr timespec kLongestSleep{0, 1'000'000};

    // The thread that is woken answers for the other sleepers, so it leaves the flag set.
    [[gnu::noinline]] void sleep_until_locked() {
        for (may_have_sleepers_ = true; !try_lock(); may_have_sleepers_ = true) {
            call_futex(FUTEX_WAIT_PRIVATE, &kLongestSleep);
        }
    }

    [[gnu::noinline]] void wake_one() {
        may_have_sleepers_ = false;
        call_futex(FUTEX_WAKE_PRIVATE, nullptr);
    }

    // The 1 is the value to sleep on, or the number of threads to wake.
    void call_futex(int operation, const timespec* timeout) {
        const int saved_errno = errno;
        syscall(SYS_futex, &is_locked_, operation, 1, timeout);
        errno = saved_errno;
    }

    std::atomic<int> is_locked_{0};
    std::atomic<bool> may_have_sleepers_{false};
};

} // namespace hazard
