#include "common/modules.h"

#include <atomic>

#include "common/threads.h"

namespace hazard {
namespace {

enum class ListLock { Free, Untried, Trying, Stuck };

std::atomic<ListLock> list_lock{ListLock::Free};

__attribute__((constructor)) void doubt_lock_after_fork() {
    pthread_atfork(nullptr, nullptr, [] {
        const bool was_at_rest = _r_debug.r_state == r_debug::RT_CONSISTENT;
        list_lock = was_at_rest ? ListLock::Untried : ListLock::Stuck;
    });
}

// There is no call that only tries the lock, so a thread that can be spared does. If that was
// merely slow, it puts the answer right later.
void try_list_lock() {
    const auto take = [] {
        dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return 1; }, nullptr);
        list_lock = ListLock::Free;
    };
    ListLock expected = ListLock::Untried;
    if (list_lock.compare_exchange_strong(expected, ListLock::Trying)) {
        start_quiet_thread(take);
    }
    wait_until(std::chrono::seconds(1), [] { return list_lock != ListLock::Trying; });
    expected = ListLock::Trying;
    list_lock.compare_exchange_strong(expected, ListLock::Stuck);
}

} // namespace

bool can_list_modules() {
    const ListLock known = list_lock.load(std::memory_order_relaxed);
    if (known == ListLock::Untried || known == ListLock::Trying) {
        try_list_lock();
        return list_lock == ListLock::Free;
    }
    return known == ListLock::Free;
}

void for_each_module(int (*visit)(dl_phdr_info*, std::size_t, void*), void* state) {
    if (can_list_modules()) {
        dl_iterate_phdr(visit, state);
    }
}

ModuleCounts count_modules() {
    ModuleCounts counts;
    const auto read = [](dl_phdr_info* first, std::size_t, void* result) {
        *static_cast<ModuleCounts*>(result) = {first->dlpi_adds, first->dlpi_subs};
        return 1;
    };
    for_each_module(read, &counts);
    return counts;
}

} // namespace hazard
