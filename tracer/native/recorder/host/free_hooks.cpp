// free(), realloc() and munmap(). One matters only if it releases something that is published.
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>

#include "recorder/ggml/hooks.h"
#include "recorder/host/published_ranges.h"
#include "recorder/support/next_function.h"

namespace hazard {
namespace {

NextFunction<void(void*) noexcept> next_free("free");
NextFunction<void*(void*, std::size_t)> next_realloc("realloc");
NextFunction<int(void*, std::size_t)> next_munmap("munmap");

bool allocator_is_seen = false;
bool blocks_can_be_measured = false;
AddressRange loader_code{};

// An allocator ahead of this library takes the calls. One behind it, other than glibc's, takes
// those of operator delete, and may have no malloc_usable_size.
__attribute__((constructor)) void inspect_allocator() {
    const void* allocator = base_of_module(reinterpret_cast<void*>(next_free.get()));
    blocks_can_be_measured = allocator == base_of_module(dlsym(RTLD_DEFAULT, "malloc_usable_size"));
    allocator_is_seen = is_own_code(to_word(dlsym(RTLD_DEFAULT, "free"))) &&
                        allocator == base_of_module(dlsym(RTLD_NEXT, "gnu_get_libc_version"));
    next_realloc.get();
    next_munmap.get();
    loader_code = segment_holding(_r_debug.r_brk);
}

[[gnu::always_inline]] inline bool is_any_published() {
    return !(published::under_transfers.is_empty() && published::under_graphs.is_empty() &&
             published::buffer_objects.is_empty());
}

[[gnu::noinline]] void record_release(void* block, std::size_t size) {
    const char* start = static_cast<const char*>(block);
    const auto concerns = [&](const PublishedRanges& ranges) {
        return size > 0 && ranges.overlaps(start, size) && is_recording();
    };
    // Inside a recorded call it is the backend that releases memory, after waits that only it
    // knows.
    if (!CallScope::is_open() && concerns(published::under_transfers)) {
        with_recorder([&](Recorder& recorder) {
            recorder.note_host_access(Operation::HostFree,
                                      recorder.freeable_memory.release(start, size));
        });
    }
    if (concerns(published::under_graphs)) {
        with_recorder([&](Recorder& recorder) { recorder.lifetimes.end_heap_block(start, size); });
    }
    if (concerns(published::buffer_objects)) {
        record_deleted_buffer(static_cast<ggml::Buffer*>(block));
    }
}

// 0 when the size is of no interest.
[[gnu::always_inline]] inline std::size_t size_of(void* block) {
    const bool matters = is_any_published() && block != nullptr && blocks_can_be_measured;
    return matters ? malloc_usable_size(block) : 0;
}

// The loader frees under a lock that the recorder's holder may be waiting for.
[[gnu::noinline]] void check_and_free(void* block, Word caller) noexcept {
    if (loader_code.holds(caller)) {
        frees_by_loader.fetch_add(1, std::memory_order_relaxed);
    } else if (const std::size_t size = size_of(block)) {
        record_release(block, size);
    }
    if (auto* next = next_free.get()) {
        next(block);
    }
}

} // namespace

bool sees_all_frees() {
    return allocator_is_seen;
}

// Nearly every call is of no interest, and jumps on without a frame of its own.
HAZARD_EXPORT void free(void* block) noexcept {
    const Word caller = to_word(__builtin_return_address(0));
    auto* next = next_free.if_known();
    if (next != nullptr && !is_any_published() && !loader_code.holds(caller)) {
        next(block);
    } else {
        check_and_free(block, caller);
    }
}

// Whether a block that must grow is moved is the allocator's choice, so that counts as a free.
HAZARD_EXPORT void* realloc(void* block, std::size_t wanted) noexcept {
    const std::size_t size = size_of(block);
    if (size != 0 && !loader_code.holds(to_word(__builtin_return_address(0)))) {
        const std::size_t kept = wanted <= size ? wanted : 0;
        record_release(static_cast<char*>(block) + kept, size - kept);
    }
    auto* next = next_realloc.get();
    return next != nullptr ? next(block, wanted) : nullptr;
}

HAZARD_EXPORT int munmap(void* start, std::size_t size) noexcept {
    const auto page = static_cast<std::size_t>(getpagesize());
    if (is_any_published() && to_word(start) % page == 0) {
        record_release(start, (size + page - 1) / page * page);
    }
    python::let_walk_end();
    auto* next = next_munmap.get();
    return next != nullptr ? next(start, size) : -1;
}

} // namespace hazard
