// dlsym. A look-up on a library's own handle skips preloaded libraries, so for the names of GPU
// functions it gets a trampoline. Any other goes on to the real one, as if it had not come here.
#include <dlfcn.h>
#include <elf.h>

#include <cerrno>

#include "common/symbols.h"
#include "recorder/cuda_hip/call.h"
#include "recorder/cuda_hip/lookup/bindings.h"
#include "recorder/cuda_hip/lookup/trampolines.h"
#include "recorder/cuda_hip/lookup/vendors.h"

namespace hazard::runtime {
namespace {

using LookUp = void* (*)(void*, const char*);

#if defined(__x86_64__)
constexpr const char* kFirstGlibc = "GLIBC_2.2.5";
#else
constexpr const char* kFirstGlibc = "GLIBC_2.17";
#endif

LookUp next_dlsym = nullptr;

// glibc's own is asked for the next one, which may be another preloaded library's.
HAZARD_UNCHECKED LookUp real_dlsym() {
    LookUp next = __atomic_load_n(&next_dlsym, __ATOMIC_ACQUIRE);
    if (next == nullptr) {
        const auto glibcs = reinterpret_cast<LookUp>(dlvsym(RTLD_NEXT, "dlsym", kFirstGlibc));
        next = reinterpret_cast<LookUp>(glibcs(RTLD_NEXT, "dlsym"));
        __atomic_store_n(&next_dlsym, next, __ATOMIC_RELEASE);
    }
    return next;
}

// A program may have symbols of its own with such names, and variables among them.
bool is_runtimes_function(void* symbol) {
    Dl_info place{};
    void* entry = nullptr;
    if (dladdr1(symbol, &place, &entry, RTLD_DL_SYMENT) == 0 || entry == nullptr ||
        ELF64_ST_TYPE(static_cast<const Elf64_Sym*>(entry)->st_info) != STT_FUNC) {
        return false;
    }
    return is_vendor_library(place.dli_fname);
}

// What the look-up would find without the exported hooks.
void* find_unhooked(void* handle, const char* name, const void* caller) {
    void* symbol = real_dlsym()(handle, name);
    if (is_own_code(to_word(symbol))) {
        symbol = real_dlsym()(RTLD_NEXT, name);
    }
    return symbol == nullptr && handle == RTLD_DEFAULT ? find_among_dependencies(name, caller)
                                                       : symbol;
}

void* look_up_gpu_name(void* handle, const char* name) {
    const int saved_errno = errno;
    void* symbol = find_unhooked(handle, name, __builtin_return_address(0));
    if (symbol == nullptr) {
        // It is repeated for its error message.
        void* repeated = real_dlsym()(handle, name);
        symbol = repeated != nullptr ? real_dlsym()(RTLD_NEXT, name) : nullptr;
    } else if (find_hook(name) != nullptr || is_runtimes_function(symbol)) {
        symbol = reinterpret_cast<void*>(bind_lookup(name, to_word(symbol)));
        dlerror();
    }
    errno = saved_errno;
    return symbol;
}

// RTLD_NEXT comes from other interposers. It finds the exported hook, if that is still ahead.
HAZARD_UNCHECKED Word route_dlsym(Word handle, const char* name, Word caller) {
    const void* library = reinterpret_cast<void*>(handle);
    // This is how a program comes to call a library that it has opened.
    if (library != RTLD_NEXT && library != RTLD_DEFAULT && !is_own_code(caller)) {
        watch_imports();
    }
    const bool is_ours =
        library != RTLD_NEXT && name != nullptr && is_gpu_name(name) && !is_own_code(caller);
    return reinterpret_cast<Word>(is_ours ? look_up_gpu_name : real_dlsym());
}

} // namespace
} // namespace hazard::runtime

HAZARD_UNCHECKED __attribute__((used)) hazard::Word
hazard_route(std::size_t index, const hazard::Word* arguments, hazard::Word caller) {
    if (index < HAZARD_TRAMPOLINES) {
        return hazard::runtime::route_bound(index, reinterpret_cast<const void*>(caller));
    }
    const auto* name = reinterpret_cast<const char*>(arguments[1]);
    return hazard::runtime::route_dlsym(arguments[0], name, caller);
}
