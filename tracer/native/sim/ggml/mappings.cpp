#include "sim/ggml/mappings.h"

#include <sys/mman.h>

namespace hazard::simulator {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

} // namespace

char* Mappings::map(std::size_t size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
    return memory != MAP_FAILED ? static_cast<char*>(memory) : nullptr;
}

void Mappings::unmap(char* start, std::size_t size, bool work_is_pending) {
    const std::lock_guard lock(mutex_);
    withdrawn_[start] = size;
    if (work_is_pending) {
        mmap(start, size, PROT_NONE, kAnonymous | MAP_FIXED | MAP_NORESERVE, -1, 0);
        return;
    }
    for (const auto& [address, length] : withdrawn_) {
        munmap(address, length);
    }
    withdrawn_.clear();
}

void Mappings::forgive() {
    const std::lock_guard lock(mutex_);
    for (const auto& [address, length] : withdrawn_) {
        mprotect(address, length, PROT_READ | PROT_WRITE);
    }
}

void PinnedMemory::add(const char* start, std::size_t size) {
    const std::lock_guard lock(mutex_);
    sizes_[start] = size;
}

void PinnedMemory::remove(const char* start) {
    const std::lock_guard lock(mutex_);
    sizes_.erase(start);
}

bool PinnedMemory::holds(const char* address) {
    const std::lock_guard lock(mutex_);
    const auto after = sizes_.upper_bound(address);
    return after != sizes_.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

} // namespace hazard::simulator
