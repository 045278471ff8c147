#include "common/isolated.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

#include "common/threads.h"

std::atomic<bool> hazard_is_isolated{false};

namespace hazard {
namespace {

// A copy needs a millisecond, unless it has inherited a lock. Then the next one may be luckier.
constexpr int kMillisecondsPerAttempt[] = {200, 200, 200, 200, 500, 500, 1000, 3000, 3000};
// For a copy whose parent has died.
constexpr unsigned kLastResortSeconds = 10;

enum class Outcome { Finished, Crashed, TimedOut, NotStarted };

// The head of the memory that the copy shares. The task's state follows it.
struct alignas(std::max_align_t) Shared {
    std::atomic<bool> is_finished;

    void* state() { return this + 1; }
};

void leave_on_signal(int) {
    syscall(SYS_exit_group, 1);
}

// The copy must not run the host's handlers, write to its terminal or leave a core file.
void silence_copy() {
    hazard_is_isolated = true;
    sigset_t blocked;
    sigfillset(&blocked);
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGALRM}) {
        std::signal(number, leave_on_signal);
        sigdelset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    alarm(kLastResortSeconds);
    setenv("GGML_NO_BACKTRACE", "1", 1);
}

bool is_running(pid_t copy) {
    return waitpid(copy, nullptr, __WALL | WNOHANG) == 0;
}

// Returns whether the copy ended in time. It is gone afterwards.
bool await(pid_t copy, std::chrono::milliseconds limit) {
    if (wait_until(limit, [&] { return !is_running(copy); })) {
        return true;
    }
    kill(copy, SIGKILL);
    while (waitpid(copy, nullptr, __WALL) < 0 && errno == EINTR) {
    }
    return false;
}

// A bare clone, unlike fork(), runs no atfork handler and sends the host no SIGCHLD. The price is
// that the copy can inherit a lock that another thread held, and time out on it.
Outcome run_in_copy(IsolatedTask task, Shared& shared, std::chrono::milliseconds limit) {
    const long copy = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (copy < 0) {
        return Outcome::NotStarted;
    }
    if (copy == 0) {
        silence_copy();
        task(shared.state());
        shared.is_finished = true;
        syscall(SYS_exit_group, 0);
    }
    const bool ended = await(static_cast<pid_t>(copy), limit);
    return shared.is_finished ? Outcome::Finished : ended ? Outcome::Crashed : Outcome::TimedOut;
}

} // namespace

bool run_isolated(IsolatedTask task, void* state, std::size_t state_size) {
    const std::size_t size = sizeof(Shared) + state_size;
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return false;
    }
    Shared& shared = *new (memory) Shared{{false}};
    Outcome outcome = Outcome::TimedOut;
    for (const int limit : kMillisecondsPerAttempt) {
        if (outcome == Outcome::TimedOut) {
            std::memcpy(shared.state(), state, state_size);
            outcome = run_in_copy(task, shared, std::chrono::milliseconds(limit));
        }
    }
    std::memcpy(state, shared.state(), state_size);
    munmap(memory, size);
    return outcome == Outcome::Finished;
}

} // namespace hazard
