#include "common/isolated.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "common/threads.h"

std::atomic<bool> hazard_is_isolated{false};

namespace hazard {
namespace {

// A copy needs a millisecond, unless it has inherited a lock. Then the next one may be luckier.
constexpr int kMillisecondsPerAttempt[] = {200, 200, 200, 200, 500, 500, 1000, 3000, 3000};
// For a copy whose parent has died.
constexpr unsigned kLastResortSeconds = 10;

// The copy must not run the host's handlers, write to its terminal or leave a core file.
void silence_copy() {
    hazard_is_isolated = true;
    sigset_t blocked;
    sigfillset(&blocked);
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGALRM}) {
        std::signal(number, [](int) { syscall(SYS_exit_group, 1); });
        sigdelset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    alarm(kLastResortSeconds);
    setenv("GGML_NO_BACKTRACE", "1", 1);
}

// Returns false if the copy ran out of time. It is gone afterwards.
//
// A bare clone, unlike fork(), runs no atfork handler and sends the host no SIGCHLD. The price is
// that the copy can inherit a lock that another thread held, and time out on it.
bool run_in_copy(IsolatedTask task, void* state, std::chrono::milliseconds limit) {
    const auto copy = static_cast<pid_t>(syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));
    if (copy == 0) {
        silence_copy();
        task(state);
        syscall(SYS_exit_group, 0);
    }
    const auto has_ended = [&] { return waitpid(copy, nullptr, __WALL | WNOHANG) != 0; };
    if (copy < 0 || wait_until(limit, has_ended)) {
        return true;
    }
    kill(copy, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(copy, nullptr, __WALL));
    return false;
}

} // namespace

void run_isolated(IsolatedTask task, void* state, std::size_t size) {
    void* shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return;
    }
    for (const int limit : kMillisecondsPerAttempt) {
        std::memcpy(shared, state, size);
        if (run_in_copy(task, shared, std::chrono::milliseconds(limit))) {
            break;
        }
    }
    std::memcpy(state, shared, size);
    munmap(shared, size);
}

} // namespace hazard
