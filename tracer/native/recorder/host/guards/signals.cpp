#include "recorder/host/guards/signals.h"

#include <pthread.h>
#include <unistd.h>

#include "recorder/host/guards/pages.h"
#include "recorder/support/next_function.h"

namespace hazard::guards {
namespace {

using Action = struct sigaction;
using MaskSetter = int(int, const sigset_t*, sigset_t*);

NextFunction<int(int, const Action*, Action*)> next_sigaction("sigaction");
NextFunction<sighandler_t(int, sighandler_t)> next_signal("signal");
NextFunction<sighandler_t(int, sighandler_t)> next_sysv_signal("__sysv_signal");
NextFunction<MaskSetter> next_pthread_sigmask("pthread_sigmask");
NextFunction<MaskSetter> next_sigprocmask("sigprocmask");

struct SharedSignal {
    Handler ours;
    Action programs;
};

SharedSignal shared_segv;
SharedSignal shared_trap;
pid_t owner = 0; // A child of vfork shares these actions with its parent, and must not change them.

SharedSignal& shared(int number) {
    return number == SIGSEGV ? shared_segv : shared_trap;
}

bool is_shared(int number) {
    return enabled && (number == SIGSEGV || number == SIGTRAP) && getpid() == owner;
}

// Notes the program's action, and returns its earlier one. Our handler stays installed: it runs on
// the stack that the program asked for, and may itself be interrupted by one.
Action exchange_action(int number, const Action& programs) {
    const Action before = std::exchange(shared(number).programs, programs);
    Action ours{};
    ours.sa_sigaction = shared(number).ours;
    ours.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER | (programs.sa_flags & SA_ONSTACK);
    next_sigaction.get()(number, &ours, nullptr);
    return before;
}

sighandler_t keep_handler(int number, sighandler_t handler, unsigned flags) {
    Action action{};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(flags);
    return exchange_action(number, action).sa_handler;
}

sigset_t without_ours(sigset_t mask) {
    sigdelset(&mask, SIGSEGV);
    sigdelset(&mask, SIGTRAP);
    return mask;
}

int set_mask(MaskSetter* next, int how, const sigset_t* mask, sigset_t* old) {
    if (!enabled || mask == nullptr || how == SIG_UNBLOCK) {
        return next(how, mask, old);
    }
    const sigset_t allowed = without_ours(*mask);
    return next(how, &allowed, old);
}

// They may be called from a signal handler, where nothing can be looked up.
__attribute__((constructor)) void find_next_functions() {
    next_sigaction.get();
    next_signal.get();
    next_sysv_signal.get();
    next_pthread_sigmask.get();
    next_sigprocmask.get();
}

} // namespace

void take_signals(Handler on_fault, Handler on_trap) {
    owner = getpid();
    pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
    sigset_t ours;
    sigemptyset(&ours);
    for (const int number : {SIGSEGV, SIGTRAP}) {
        shared(number).ours = number == SIGSEGV ? on_fault : on_trap;
        Action inherited{};
        next_sigaction.get()(number, nullptr, &inherited);
        exchange_action(number, inherited);
        sigaddset(&ours, number);
    }
    next_pthread_sigmask.get()(SIG_UNBLOCK, &ours, nullptr);
}

bool has_signals() {
    const auto is_ours = [](int number) {
        Action action{};
        next_sigaction.get()(number, nullptr, &action);
        return action.sa_sigaction == shared(number).ours;
    };
    return is_ours(SIGSEGV) && is_ours(SIGTRAP);
}

void pass_on(int number, siginfo_t* details, void* context) {
    const Action action = shared(number).programs;
    const bool was_sent = details->si_code <= 0;
    if (action.sa_handler == SIG_IGN && was_sent) {
        return;
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        next_signal.get()(number, SIG_DFL);
        // A fault comes again by itself, so that a core file shows its address and its place.
        if (number != SIGSEGV ||
            (details->si_code != SEGV_MAPERR && details->si_code != SEGV_ACCERR)) {
            raise(number);
        }
        return;
    }
    if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0) {
        shared(number).programs = {};
    }
    set_mask(next_pthread_sigmask.get(), SIG_BLOCK, &action.sa_mask, nullptr);
    if ((action.sa_flags & SA_SIGINFO) != 0) {
        action.sa_sigaction(number, details, context);
    } else {
        action.sa_handler(number);
    }
}

sigset_t exchange_mask(const sigset_t& mask) {
    sigset_t before;
    next_pthread_sigmask.get()(SIG_SETMASK, &mask, &before);
    return before;
}

HAZARD_EXPORT int sigaction(int number, const Action* action, Action* old) noexcept {
    if (is_shared(number)) {
        const Action before =
            action != nullptr ? exchange_action(number, *action) : shared(number).programs;
        if (old != nullptr) {
            *old = before;
        }
        return 0;
    }
    if (!enabled || action == nullptr) {
        return next_sigaction.get()(number, action, old);
    }
    Action allowed = *action;
    allowed.sa_mask = without_ours(action->sa_mask);
    return next_sigaction.get()(number, &allowed, old);
}

HAZARD_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
    return is_shared(number) ? keep_handler(number, handler, SA_RESTART)
                             : next_signal.get()(number, handler);
}

// What signal() is in a program that was compiled as strict ISO C.
HAZARD_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
    return is_shared(number) ? keep_handler(number, handler, SA_RESETHAND | SA_NODEFER)
                             : next_sysv_signal.get()(number, handler);
}

HAZARD_EXPORT int pthread_sigmask(int how, const sigset_t* mask, sigset_t* old) noexcept {
    return set_mask(next_pthread_sigmask.get(), how, mask, old);
}

HAZARD_EXPORT int sigprocmask(int how, const sigset_t* mask, sigset_t* old) noexcept {
    return set_mask(next_sigprocmask.get(), how, mask, old);
}

} // namespace hazard::guards
