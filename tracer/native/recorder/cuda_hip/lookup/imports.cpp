// Notices the first call of each imported GPU function that has no hook.
//
// There are thousands of those, and more with each release, so none is exported from here. Instead
// a trampoline takes the function's place in the importing module's offset table, until it is
// called.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "common/modules.h"
#include "common/relocations.h"
#include "recorder/cuda_hip/call.h"
#include "recorder/cuda_hip/lookup/bindings.h"
#include "recorder/cuda_hip/lookup/vendors.h"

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

const ElfW(Phdr) * segment_at(const dl_phdr_info& module, ElfW(Word) type, Word address) {
    for (int index = 0; index < module.dlpi_phnum; ++index) {
        const ElfW(Phdr) & segment = module.dlpi_phdr[index];
        if (segment.p_type == type &&
            address - module.dlpi_addr - segment.p_vaddr < segment.p_memsz) {
            return &segment;
        }
    }
    return nullptr;
}

// The loader has made the whole pages of the RELRO segment read-only. The lock on its list of
// modules keeps two threads from doing this at once.
bool write_entry(const dl_phdr_info& module, Word* entry, Word function) {
    const ElfW(Phdr)* segment = segment_at(module, PT_LOAD, to_word(entry));
    if (segment == nullptr || (segment->p_flags & PF_W) == 0 ||
        to_word(entry) % sizeof(Word) != 0) {
        return false;
    }
    const auto size = static_cast<Word>(getpagesize());
    const Word page = to_word(entry) / size * size;
    const ElfW(Phdr)* relro = segment_at(module, PT_GNU_RELRO, to_word(entry));
    const bool is_read_only =
        relro != nullptr && page + size <= module.dlpi_addr + relro->p_vaddr + relro->p_memsz;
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
    Relocations(module).for_each([&](const Relocation& relocation) {
        if (imports_gpu_function(relocation)) {
            const Word trampoline = bind_import(relocation.name, relocation.entry);
            is_whole &= trampoline == *relocation.entry ||
                        write_entry(module, relocation.entry, trampoline);
        }
    });
    return is_whole;
}

struct Scan {
    unsigned long long loads; // So many are known to be complete.
    std::size_t visited = 0;
    bool is_outdated = false;
    bool is_whole = true;
};

int scan_module(dl_phdr_info* module, std::size_t, void* state) {
    Scan& scan = *static_cast<Scan*>(state);
    scan.is_outdated = module->dlpi_adds != scan.loads;
    if (scan.is_outdated) {
        return 1;
    }
    if (unloads_covered.exchange(module->dlpi_subs) != module->dlpi_subs) {
        modules_covered = 0;
    }
    if (++scan.visited > modules_covered) {
        modules_covered = scan.visited;
        scan.is_whole &= is_vendor_library(module->dlpi_name) || watch_module(*module);
    }
    return 0;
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

struct Restoration {
    Word* entry;
    Word trampoline;
    Word original;
};

int restore_in_module(dl_phdr_info* module, std::size_t, void* state) {
    const auto [entry, trampoline, original] = *static_cast<Restoration*>(state);
    if (segment_at(*module, PT_LOAD, to_word(entry)) != nullptr && *entry == trampoline) {
        write_entry(*module, entry, original);
    }
    return 0;
}

} // namespace

void watch_imports() {
    const int saved_errno = errno;
    while (imports_are_watched && can_list_modules()) {
        Scan scan{count_modules().loads};
        if (scan.loads == loads_covered) {
            break;
        }
        await_loader();
        for_each_module(scan_module, &scan);
        if (!scan.is_outdated) {
            loads_covered = scan.loads;
        }
        if (!scan.is_whole || have_trampolines_run_out()) {
            state_gap(gaps::kUnrecorded,
                      "calls to some GPU functions that have no hook could not be watched for");
        }
    }
    errno = saved_errno;
}

void restore_import(Word* entry, Word trampoline, Word original) {
    Restoration restoration{entry, trampoline, original};
    for_each_module(restore_in_module, &restoration);
}

} // namespace hazard::runtime
