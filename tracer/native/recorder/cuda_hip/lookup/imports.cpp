// Notices the first call of each imported GPU function that has no hook.
//
// There are thousands of those, and more with each release, so none is exported from here. Instead
// a trampoline takes the function's place in the importing module's offset table, until it is
// called.
//
// So a call is missed if it comes through dlvsym or RTLD_DEEPBIND, or from a library's constructor
// before any recorded call.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "common/dynamic_section.h"
#include "common/modules.h"
#include "recorder/cuda_hip/call.h"
#include "recorder/cuda_hip/lookup/bindings.h"
#include "recorder/cuda_hip/lookup/vendors.h"
#include "recorder/ggml/hooks.h"

namespace hazard::runtime {
namespace {

#if defined(__x86_64__)
constexpr unsigned kCallRelocation = R_X86_64_JUMP_SLOT;
constexpr unsigned kAddressRelocation = R_X86_64_GLOB_DAT;
constexpr unsigned kPointerRelocation = R_X86_64_64;
#else
constexpr unsigned kCallRelocation = R_AARCH64_JUMP_SLOT;
constexpr unsigned kAddressRelocation = R_AARCH64_GLOB_DAT;
constexpr unsigned kPointerRelocation = R_AARCH64_ABS64;
#endif

std::atomic<bool> imports_are_watched{false};
std::atomic<unsigned long long> loads_covered{0};

// The loader appends to its list, so until one is unloaded, those that are covered come first.
std::atomic<std::size_t> modules_covered{0};
std::atomic<unsigned long long> unloads_covered{0};

// The loader has made the whole pages of the RELRO segment read-only. The lock on its list of
// modules keeps two threads from doing this at once.
bool write_entry(const dl_phdr_info& module, Word* entry, Word function) {
    const ProgramHeader* segment = segment_at(module, PT_LOAD, to_word(entry));
    if (segment == nullptr || (segment->p_flags & PF_W) == 0 ||
        to_word(entry) % sizeof(Word) != 0) {
        return false;
    }
    const auto size = static_cast<Word>(getpagesize());
    const Word page = to_word(entry) / size * size;
    const ProgramHeader* relro = segment_at(module, PT_GNU_RELRO, to_word(entry));
    const bool is_read_only = relro != nullptr && page + size <= range_of(module, *relro).end;
    if (is_read_only &&
        mprotect(reinterpret_cast<void*>(page), size, PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    __atomic_store_n(entry, function, __ATOMIC_RELEASE);
    if (is_read_only) {
        mprotect(reinterpret_cast<void*>(page), size, PROT_READ);
    }
    return true;
}

// Those that start with underscores are the compiler's. They register kernels in every process,
// also in one that never uses a GPU and should leave no recording.
bool imports_gpu_function(const Relocation& relocation) {
    const bool is_address =
        relocation.type == kAddressRelocation || relocation.type == kPointerRelocation;
    const bool is_function = relocation.type == kCallRelocation ||
                             (is_address && ELF64_ST_TYPE(relocation.symbol.st_info) == STT_FUNC);
    return is_function && relocation.symbol.st_shndx == SHN_UNDEF && is_gpu_name(relocation.name) &&
           relocation.name[1] != '_' && find_hook(relocation.name) == nullptr;
}

// An entry that is bound lazily leads to the loader, which serves as well as the function does.
// Returns whether all could be written.
bool watch_module(const dl_phdr_info& module) {
    bool is_whole = true;
    DynamicSection(module).for_each_relocation([&](const Relocation& relocation) {
        if (imports_gpu_function(relocation)) {
            const Word trampoline = bind_import(relocation.name, relocation.entry);
            is_whole &= trampoline == *relocation.entry ||
                        write_entry(module, relocation.entry, trampoline);
        }
    });
    return is_whole;
}

// Watches the modules that are not covered yet, unless another has been loaded since there were
// `loads`: that one may not be relocated. Returns whether all entries could be written.
bool watch_new_modules(unsigned long long loads) {
    std::size_t visited = 0;
    bool is_outdated = false;
    bool is_whole = true;
    for_each_module([&](const dl_phdr_info& module) {
        if ((is_outdated = module.dlpi_adds != loads)) {
            return true;
        }
        if (unloads_covered.exchange(module.dlpi_subs) != module.dlpi_subs) {
            modules_covered = 0;
        }
        if (++visited > modules_covered) {
            modules_covered = visited;
            is_whole &= is_vendor_library(module.dlpi_name) || watch_module(module);
        }
        return false;
    });
    if (!is_outdated) {
        loads_covered = loads;
    }
    return is_whole;
}

// A module is listed before it is relocated. dladdr waits for the lock that another thread's
// dlopen holds until then.
void await_loader() {
    Dl_info ignored;
    dladdr(&imports_are_watched, &ignored);
}

__attribute__((constructor)) void watch_first_imports() {
    imports_are_watched = std::getenv("HAZARD_TRACE_SPOOL") != nullptr;
    watch_imports();
}

} // namespace

void watch_imports() {
    const int saved_errno = errno;
    while (imports_are_watched && can_list_modules()) {
        const unsigned long long loads = count_modules().loads;
        if (loads == loads_covered) {
            break;
        }
        await_loader();
        hook_static_ggml();
        if (!watch_new_modules(loads) || have_trampolines_run_out()) {
            state_gap(gaps::kUnrecorded,
                      "calls to some GPU functions that have no hook could not be watched for");
        }
    }
    errno = saved_errno;
}

void restore_import(Word* entry, Word trampoline, Word original) {
    for_each_module([&](const dl_phdr_info& module) {
        const bool is_owner = segment_at(module, PT_LOAD, to_word(entry)) != nullptr;
        if (is_owner && *entry == trampoline) {
            write_entry(module, entry, original);
        }
        return is_owner;
    });
}

} // namespace hazard::runtime
