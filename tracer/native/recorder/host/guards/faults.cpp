// The signal handlers behind the guards. The program's own get every other fault.
#ifdef __x86_64__

#include <dlfcn.h>
#include <sys/mman.h>

#include "recorder/core/entry.h"
#include "recorder/host/guards/faults.h"
#include "recorder/host/guards/obstacles.h"
#include "recorder/host/guards/operands.h"
#include "recorder/host/guards/signals.h"

// Calls function(argument) on the stack that ends at `top`. An unwinder finds its way back.
extern "C" void call_on_stack(const void* argument, void (*function)(const void*), void* top);
asm(R"(
    .pushsection .text
    .hidden call_on_stack
    .globl call_on_stack
    .type call_on_stack, @function
call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size call_on_stack, . - call_on_stack
    .popsection
)");

namespace hazard::guards {
namespace {

constexpr greg_t kTrapFlag = 0x100;
constexpr greg_t kWriteFault = 2;
constexpr greg_t kFetchFault = 16;
constexpr std::size_t kMaxOpenPages = 32; // A gather can touch sixteen.
constexpr std::size_t kRecordingStackSize = 256 << 10;
constexpr Word kSizeOfMemmove = 2048;

AddressRange c_library{};
AddressRange c_library_memmove{};

thread_local Word open_pages[kMaxOpenPages];
thread_local std::size_t open_count = 0;
thread_local int steps_due = 0; // More than one if a handler has interrupted a step.
thread_local std::uint64_t changes_at_last_retry = 0;

// The C library's string functions load whole vectors, and ignore what lies past their operand.
Touch touch_of(const ucontext_t& interrupted, Word address) {
    const greg_t* registers = interrupted.uc_mcontext.gregs;
    const bool is_write = !watches_reads || (registers[REG_ERR] & kWriteFault) != 0;
    const auto code = static_cast<Word>(registers[REG_RIP]);
    const bool may_overshoot = !is_write && c_library.holds(code) && !c_library_memmove.holds(code);
    return {may_overshoot ? Bytes{address, address + 1} : touched_by(interrupted, address),
            is_write};
}

void record_touch(const void* argument) {
    const Touch& touch = *static_cast<const Touch*>(argument);
    const Pause pause;
    if (!watches_reads) {
        while (allow(touch)) {
        }
        with_recorder([&](Recorder& recorder) { recorder.note_writer(touch.bytes); });
    } else if (const std::optional<Access> access = allow(touch)) {
        const Operation operation = touch.is_write ? Operation::HostStore : Operation::HostRead;
        with_recorder([&](Recorder& recorder) { recorder.note_host_access(operation, {*access}); });
    }
}

// The handler may be on a stack of a few pages that the program keeps for crashes. Another signal
// would start at the top of that one again.
void record_on_own_stack(const Touch& touch) {
    sigset_t all;
    sigfillset(&all);
    const sigset_t own_mask = exchange_mask(all);
    void* stack = mmap(nullptr, kRecordingStackSize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack != MAP_FAILED) {
        call_on_stack(&touch, record_touch, static_cast<char*>(stack) + kRecordingStackSize);
        munmap(stack, kRecordingStackSize);
    } else {
        record_touch(&touch);
    }
    exchange_mask(own_mask);
}

void step_over(ucontext_t& interrupted, Word address) {
    greg_t& flags = interrupted.uc_mcontext.gregs[REG_EFL];
    if (!open_page(address)) {
        return;
    }
    open_pages[open_count] = address;
    open_count = std::min(open_count + 1, kMaxOpenPages - 1);
    steps_due += (flags & kTrapFlag) == 0;
    flags |= kTrapFlag;
}

// Returns whether the fault was a guard's.
bool handle_refused_access(ucontext_t& interrupted, Word address) {
    const PageState page = state_of_page(address);
    if (!page.is_guarded) {
        // Another thread may have lifted the guard since. If not, the fault comes again.
        return std::exchange(changes_at_last_retry, page.changes) < page.changes;
    }
    if (Resumption::end_on_this_thread() || (!watches_reads && open_if_paused())) {
        return true;
    }
    if (!record_if_forbidden(touch_of(interrupted, address))) {
        step_over(interrupted, address);
    }
    return true;
}

void on_fault(int number, siginfo_t* details, void* context) {
    const int saved_errno = errno;
    auto& interrupted = *static_cast<ucontext_t*>(context);
    const bool is_refused_access = details->si_code == SEGV_ACCERR &&
                                   (interrupted.uc_mcontext.gregs[REG_ERR] & kFetchFault) == 0;
    const bool is_handled =
        is_refused_access && handle_refused_access(interrupted, to_word(details->si_addr));
    errno = saved_errno;
    if (!is_handled) {
        pass_on(number, details, context);
    }
}

void on_trap(int number, siginfo_t* details, void* context) {
    if (steps_due == 0 || details->si_code != TRAP_TRACE) {
        pass_on(number, details, context);
        return;
    }
    --steps_due;
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
    while (open_count > 0) {
        close_page(open_pages[--open_count]);
    }
}

__attribute__((constructor)) void enable_if_asked() {
    watches_reads = std::getenv("HAZARD_TRACE_WATCH_READS") != nullptr;
    if (!watches_reads &&
        (std::getenv("HAZARD_TRACE_STORE_STACKS") == nullptr || has_unsuitable_runtime())) {
        return;
    }
    c_library = segment_holding(to_word(dlsym(RTLD_NEXT, "gnu_get_libc_version")));
    const Word memmove = to_word(dlsym(RTLD_NEXT, "memmove"));
    c_library_memmove = {memmove, memmove + kSizeOfMemmove};
    take_signals(on_fault, on_trap);
    pthread_atfork(nullptr, nullptr, restart_in_child);
    enabled = true;
}

} // namespace

bool record_if_forbidden(const Touch& touch) {
    const bool counts = is_forbidden(touch);
    if (counts) {
        record_on_own_stack(touch);
    }
    return counts;
}

} // namespace hazard::guards

#endif
