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

bool hazard_is_isolated = false;

namespace hazard {
namespace {

constexpr unsigned kTimeLimitSeconds = 3;
constexpr int kAttempts = 3;

enum class Outcome : int { Finished = 0, Crashed = 1, TimedOut = 2, NotStarted = 3 };

void leave_on_signal(int number) {
    _exit(static_cast<int>(number == SIGALRM ? Outcome::TimedOut : Outcome::Crashed));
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
    alarm(kTimeLimitSeconds);
    setenv("GGML_NO_BACKTRACE", "1", 1);
}

// A bare clone, unlike fork(), runs no atfork handler and sends the host no SIGCHLD. The price is
// that the copy can inherit a lock that another thread held, and time out on it.
Outcome run_in_copy(IsolatedTask task, void* state) {
    const long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child < 0) {
        return Outcome::NotStarted;
    }
    if (child == 0) {
        silence_copy();
        task(state);
        _exit(static_cast<int>(Outcome::Finished));
    }
    int status = 0;
    while (waitpid(static_cast<pid_t>(child), &status, __WALL) < 0 && errno == EINTR) {
    }
    return WIFEXITED(status) ? static_cast<Outcome>(WEXITSTATUS(status)) : Outcome::Crashed;
}

} // namespace

bool run_isolated(IsolatedTask task, void* state, std::size_t state_size) {
    void* shared =
        mmap(nullptr, state_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return false;
    }
    Outcome outcome = Outcome::TimedOut;
    for (int attempt = 0; attempt < kAttempts && outcome == Outcome::TimedOut; ++attempt) {
        std::memcpy(shared, state, state_size);
        outcome = run_in_copy(task, shared);
    }
    std::memcpy(state, shared, state_size);
    munmap(shared, state_size);
    return outcome == Outcome::Finished;
}

} // namespace hazard
