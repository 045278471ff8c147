// The C library's calls in which the kernel uses the caller's memory. On a guarded page they would
// fail with EFAULT, instead of faulting. A program that has not asked for guards must not see that,
// and --watch-reads must not miss the access.
#ifdef __x86_64__

#include <sys/syscall.h>

#include "recorder/core/entry.h"
#include "recorder/host/guards/faults.h"
#include "recorder/support/next_function.h"

namespace hazard::guards {
namespace {

using NextCall = NextFunction<Word(HAZARD_ANY_PARAMETERS)>;

// The memory that a call uses.
struct Target {
    enum class Kind { Nowhere, Known, Anywhere, AnywhereAndLater };

    Kind kind;
    Bytes bytes = kAllBytes;
    bool is_written = true;
};

constexpr Target kAnywhere{Target::Kind::Anywhere};
constexpr Target kFromAnywhere{Target::Kind::Anywhere, kAllBytes, false};
constexpr Target kAsynchronous{Target::Kind::AnywhereAndLater};
constexpr Word kIoUringSetup = 425; // Older headers lack it.

Target into(Word start, Word size) {
    return {Target::Kind::Known, {start, start + std::min(size, ~start)}};
}

Target from(Word start, Word size) {
    return {Target::Kind::Known, into(start, size).bytes, false};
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

// Inside a recorded call, it is the recorder or a backend that makes the access.
Word call_while_watching(AnyFunction function, Target target, const Arguments& arguments) {
    if (holds_recorder || CallScope::is_open()) {
        return arguments.forward(function);
    }
    if (target.kind == Target::Kind::Known) {
        while (record_if_forbidden({target.bytes, target.is_written})) {
        }
        const KernelWrite open_pages_meanwhile(target.bytes);
        return arguments.forward(function);
    }
    const Word result = arguments.forward(function);
    if (result == ~Word{0} && errno == EFAULT) {
        state_gap(gaps::kUnguarded, "a system call failed on memory that --watch-reads protects");
        errno = EFAULT;
    }
    return result;
}

Word call_with_open_pages(NextCall& next, Target target, const Arguments& arguments) {
    const AnyFunction function = next.get();
    if (function == nullptr) {
        errno = ENOSYS;
        return ~Word{0};
    }
    if (watches_reads) {
        return call_while_watching(function, target, arguments);
    }
    if (!enabled || !target.is_written || target.kind == Target::Kind::Nowhere) {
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
// may make the first call, and can look nothing up. A hook takes no more words than its function:
// those past the sixth lie on the stack, which may end there.
#define SIX_WORDS Word a0, Word a1, Word a2, Word a3, Word a4, Word a5
#define HOOK(name, target) HOOK_TAKING(name, target, 0, SIX_WORDS)
#define HOOK_TAKING(name, target, seventh, ...)                                                    \
    static NextCall next_##name(#name);                                                            \
    __attribute__((constructor)) static void find_next_##name() {                                  \
        if (next_##name.get() == nullptr) {                                                        \
            dlerror();                                                                             \
        }                                                                                          \
    }                                                                                              \
    HAZARD_EXPORT Word hooked_##name(__VA_ARGS__) asm(#name);                                      \
    Word hooked_##name(__VA_ARGS__) {                                                              \
        return call_with_open_pages(next_##name, target, {{a0, a1, a2, a3, a4, a5, seventh}});     \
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
HOOK(write, from(a1, a2))
HOOK(pwrite, from(a1, a2))
HOOK(pwrite64, from(a1, a2))
HOOK(send, from(a1, a2))
HOOK(sendto, from(a1, a2))
HOOK(fwrite, from(a0, a1* a2))
HOOK(fwrite_unlocked, from(a0, a1* a2))
HOOK(writev, kFromAnywhere)
HOOK(pwritev, kFromAnywhere)
HOOK(pwritev64, kFromAnywhere)
HOOK(pwritev2, kFromAnywhere)
HOOK(pwritev64v2, kFromAnywhere)
HOOK(sendmsg, kFromAnywhere)
HOOK_TAKING(syscall, target_of_number(a0), a6, SIX_WORDS, Word a6)

#undef HOOK
#undef HOOK_TAKING
#undef SIX_WORDS

} // namespace hazard::guards

#endif
