// SIGSEGV and SIGTRAP, shared with the program. To it they look as they would without guards,
// except that it cannot block them: the kernel kills a thread that faults with the signal blocked.
#pragma once

#include <csignal>

namespace hazard::guards {

using Handler = void (*)(int, siginfo_t*, void*);

// Before main.
void take_signals(Handler on_fault, Handler on_trap);

// Does with a signal what the program has asked for.
void pass_on(int number, siginfo_t* details, void* context);

// While one exists this thread gets no signal at all.
class SignalsBlocked {
  public:
    SignalsBlocked();
    ~SignalsBlocked();
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;

  private:
    sigset_t before_;
};

} // namespace hazard::guards
