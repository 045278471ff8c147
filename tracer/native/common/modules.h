// The loader's list of modules.
//
// glibc does not reset that list's lock in the child of a fork. If another thread was loading a
// library just then, the child can never take it. The host may not need to, so we must not either.
#pragma once

#include <link.h>

#include <cstddef>

namespace hazard {

// False in such a child. The unwinder may take the same lock, and dlopen may abort.
bool can_list_modules();

// dl_iterate_phdr, except that in such a child there are none.
void for_each_module(int (*visit)(dl_phdr_info*, std::size_t, void*), void* state);

// How many have been loaded and unloaded so far.
struct ModuleCounts {
    unsigned long long loads = 0;
    unsigned long long unloads = 0;
};

ModuleCounts count_modules();

} // namespace hazard
