// SIGSEGV and SIGTRAP, shared with the program. To it they look as they would without guards,
// except that it cannot block them: the kernel kills a thread that faults with the signal blocked.
#pragma once

#include <csignal>

namespace hazard::guards {

using Handler = void (*)(int, siginfo_t*, void*);

// Before main.
void take_signals(Handler on_fault, Handler on_trap);

// False once the program has set a handler in a way that is not interposed.
bool has_signals();

// Does with a signal what the program has asked for.
void pass_on(int number, siginfo_t* details, void* context);

// Sets this thread's mask, even for these two signals, and returns the earlier one.
sigset_t exchange_mask(const sigset_t& mask);

} // namespace hazard::guards
