// The signal handlers behind --watch-reads. The program's own are kept, and get every other fault.
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "recorder/entry.h"
#include "recorder/guards/pages.h"
#include "recorder/next_function.h"

namespace hazard::guards {
namespace {

using Action = struct sigaction;

NextFunction<int(int, const Action*, Action*)> next_sigaction("sigaction");
NextFunction<sighandler_t(int, sighandler_t)> next_signal("signal");

Action programs_segv_action;
Action programs_trap_action;
pid_t owner = 0; // A child of vfork shares these actions with its parent, and must not change them.

// Where the program's action is kept. Null for a signal that is simply the program's.
Action* programs_action(int number) {
    if (!enabled || (number != SIGSEGV && number != SIGTRAP) || getpid() != owner) {
        return nullptr;
    }
    return number == SIGSEGV ? &programs_segv_action : &programs_trap_action;
}

#ifdef __x86_64__

constexpr greg_t kTrapFlag = 0x100;
constexpr greg_t kWriteFault = 2;
constexpr std::size_t kMaxOpenPages = 32; // A gather can touch sixteen.

thread_local Word open_pages[kMaxOpenPages];
thread_local std::size_t open_count = 0;
thread_local std::uint64_t changes_at_last_retry = 0;

void pass_on(int number, siginfo_t* details, void* context) {
    Action& kept = number == SIGSEGV ? programs_segv_action : programs_trap_action;
    const Action action = kept;
    if (action.sa_handler == SIG_IGN && details->si_code <= 0) {
        return;
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        next_signal.get()(number, SIG_DFL);
        raise(number);
        return;
    }
    if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0) {
        kept = {};
    }
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, nullptr);
    if ((action.sa_flags & SA_SIGINFO) != 0) {
        action.sa_sigaction(number, details, context);
    } else {
        action.sa_handler(number);
    }
}

// The whole range is recorded, as a bound: which of its bytes were read can tell a token.
void record_access(const Place& place, bool is_write) {
    const Pause pause;
    remove_overlapping(place.range);
    with_recorder([&](Recorder& recorder) {
        Work work{is_write ? Operation::HostStore : Operation::HostRead};
        work.accesses.push_back({place, is_write ? Mode::Write : Mode::Read, false});
        recorder.prepare(work);
        recorder.commit(work, kGgmlCall);
    });
}

void on_fault(int number, siginfo_t* details, void* context) {
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const Word address = to_word(details->si_addr);
    const bool is_write = (registers[REG_ERR] & kWriteFault) != 0;
    const Fault fault = details->si_code == SEGV_ACCERR ? classify(address, is_write) : Fault{};
    if (fault.forbidden) {
        record_access(*fault.forbidden, is_write);
    } else if (fault.is_on_guarded_page) {
        open_page(address);
        open_pages[open_count] = address;
        open_count = std::min(open_count + 1, kMaxOpenPages - 1);
        registers[REG_EFL] |= kTrapFlag;
    } else if (fault.changes > changes_at_last_retry) {
        // Another thread may have lifted the guard since. If not, the fault comes again.
        changes_at_last_retry = fault.changes;
    } else {
        pass_on(number, details, context);
    }
}

void on_trap(int number, siginfo_t* details, void* context) {
    if (open_count == 0 || details->si_code != TRAP_TRACE) {
        pass_on(number, details, context);
        return;
    }
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
    while (open_count > 0) {
        close_page(open_pages[--open_count]);
    }
}

// The handler runs on the stack that the program asked for, and may itself be interrupted by one.
void install(int number, int programs_flags) {
    Action action{};
    action.sa_sigaction = number == SIGSEGV ? on_fault : on_trap;
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER | (programs_flags & SA_ONSTACK);
    next_sigaction.get()(number, &action, nullptr);
}

__attribute__((constructor)) void enable_if_asked() {
    if (std::getenv("HAZARD_TRACE_WATCH_READS") == nullptr) {
        return;
    }
    enabled = true;
    owner = getpid();
    pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
    for (const int number : {SIGSEGV, SIGTRAP}) {
        next_sigaction.get()(number, nullptr, programs_action(number));
        install(number, programs_action(number)->sa_flags);
    }
}

#else

void install(int, int) {}

#endif

// They may be called from a signal handler, where nothing can be looked up.
__attribute__((constructor)) void find_next_functions() {
    next_sigaction.get();
    next_signal.get();
}

} // namespace

HAZARD_EXPORT int sigaction(int number, const Action* action, Action* old) noexcept {
    Action* kept = programs_action(number);
    if (kept == nullptr) {
        return next_sigaction.get()(number, action, old);
    }
    const Action before = *kept;
    if (action != nullptr) {
        *kept = *action;
        install(number, action->sa_flags);
    }
    if (old != nullptr) {
        *old = before;
    }
    return 0;
}

HAZARD_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
    Action* kept = programs_action(number);
    if (kept == nullptr) {
        return next_signal.get()(number, handler);
    }
    const sighandler_t before = kept->sa_handler;
    *kept = {};
    kept->sa_handler = handler;
    return before;
}

} // namespace hazard::guards
