// The C library's calls in which the kernel fills the caller's memory. On a guarded page they would
// fail with EFAULT, and a program that has not asked for guards must not see that.
#ifdef __x86_64__

#include <sys/syscall.h>

#include "recorder/host/guards/faults.h"
#include "recorder/support/next_function.h"

namespace hazard::guards {
namespace {

using NextCall = NextFunction<Word(HAZARD_ANY_PARAMETERS)>;

// Where a call writes.
struct Target {
    enum class Kind { Nowhere, Known, Anywhere, AnywhereAndLater };

    Kind kind;
    Bytes bytes = kAllBytes;
};

constexpr Target kAnywhere{Target::Kind::Anywhere};
constexpr Target kAsynchronous{Target::Kind::AnywhereAndLater};
constexpr Word kIoUringSetup = 425; // Older headers lack it.

Target into(Word start, Word size) {
    return {Target::Kind::Known, {start, start + std::min(size, ~start)}};
}

Target target_of_number(Word number) {
    constexpr Word kReading[] = {SYS_read,     SYS_pread64, SYS_readv,    SYS_preadv,   SYS_preadv2,
                                 SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_getrandom};
    if (number == SYS_io_setup || number == kIoUringSetup) {
        return kAsynchronous;
    }
    const bool reads = std::count(std::begin(kReading), std::end(kReading), number) > 0;
    return reads ? kAnywhere : Target{Target::Kind::Nowhere};
}

Word call_with_open_pages(NextCall& next, Target target, const Arguments& arguments) {
    const AnyFunction function = next.get();
    if (function == nullptr) {
        errno = ENOSYS;
        return ~Word{0};
    }
    if (!only_finds_stacks() || target.kind == Target::Kind::Nowhere) {
        return arguments.forward(function);
    }
    if (target.kind == Target::Kind::AnywhereAndLater) {
        give_up();
    } else if (target.kind == Target::Kind::Known) {
        record_if_forbidden({target.bytes, true});
    }
    const KernelWrite open_pages_meanwhile(target.bytes);
    return arguments.forward(function);
}

} // namespace

// The C library's headers declare these names, so each hook has another in C++. A signal handler
// may make the first call, and can look nothing up.
#define HOOK(name, target)                                                                         \
    static NextCall next_##name(#name);                                                            \
    __attribute__((constructor)) static void find_next_##name() {                                  \
        if (next_##name.get() == nullptr) {                                                        \
            dlerror();                                                                             \
        }                                                                                          \
    }                                                                                              \
    HAZARD_EXPORT Word filling_##name(HAZARD_ANY_PARAMETERS) asm(#name);                           \
    Word filling_##name(HAZARD_ANY_PARAMETERS) {                                                   \
        return call_with_open_pages(next_##name, target, HAZARD_ANY_ARGUMENTS);                    \
    }

HOOK(read, into(a1, a2))
HOOK(pread, into(a1, a2))
HOOK(pread64, into(a1, a2))
HOOK(recv, into(a1, a2))
HOOK(recvfrom, into(a1, a2))
HOOK(fread, into(a0, a1* a2))
HOOK(fread_unlocked, into(a0, a1* a2))
HOOK(getrandom, into(a0, a1))
HOOK(getentropy, into(a0, a1))
HOOK(__read_chk, into(a1, a2))
HOOK(__pread_chk, into(a1, a2))
HOOK(__pread64_chk, into(a1, a2))
HOOK(__recv_chk, into(a1, a2))
HOOK(__recvfrom_chk, into(a1, a2))
HOOK(__fread_chk, into(a0, a2* a3))
HOOK(__fread_unlocked_chk, into(a0, a2* a3))
HOOK(readv, kAnywhere)
HOOK(preadv, kAnywhere)
HOOK(preadv64, kAnywhere)
HOOK(preadv2, kAnywhere)
HOOK(preadv64v2, kAnywhere)
HOOK(recvmsg, kAnywhere)
HOOK(recvmmsg, kAnywhere)
HOOK(aio_read, kAsynchronous)
HOOK(aio_read64, kAsynchronous)
HOOK(lio_listio, kAsynchronous)
HOOK(lio_listio64, kAsynchronous)
HOOK(syscall, target_of_number(a0))

#undef HOOK

} // namespace hazard::guards

#endif
