#include "common/modules.h"

#include <algorithm>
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

std::vector<std::string> loaded_libraries() {
    std::vector<std::string> paths;
    for_each_module([&](const dl_phdr_info& module) {
        paths.emplace_back(module.dlpi_name);
        return false;
    });
    return paths;
}

ModuleCounts count_modules() {
    ModuleCounts counts;
    for_each_module([&](const dl_phdr_info& first) {
        counts = {first.dlpi_adds, first.dlpi_subs};
        return true;
    });
    return counts;
}

const ProgramHeader* segment_at(const dl_phdr_info& module, ElfW(Word) type, Word address) {
    for (int index = 0; index < module.dlpi_phnum; ++index) {
        const ProgramHeader& segment = module.dlpi_phdr[index];
        if (segment.p_type == type && range_of(module, segment).holds(address)) {
            return &segment;
        }
    }
    return nullptr;
}

AddressRange segment_holding(Word address) {
    AddressRange range{address, address + 1};
    for_each_module([&](const dl_phdr_info& module) {
        const ProgramHeader* segment = segment_at(module, PT_LOAD, address);
        range = segment != nullptr ? range_of(module, *segment) : range;
        return segment != nullptr;
    });
    return range;
}

AddressRange extent_of(const dl_phdr_info& module) {
    AddressRange extent{~Word{0}, 0};
    for (int index = 0; index < module.dlpi_phnum; ++index) {
        if (module.dlpi_phdr[index].p_type == PT_LOAD) {
            const auto [start, end] = range_of(module, module.dlpi_phdr[index]);
            extent = {std::min(extent.start, start), std::max(extent.end, end)};
        }
    }
    return extent;
}

} // namespace hazard
