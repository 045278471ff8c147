// on_host zero|random|lowest|highest: runs every thread of every case on data of that kind, and
// prints a line of JSON for each case with the bytes that it read and wrote.
//
// The kernels are compiled with -fsanitize=thread, which calls a hook ahead of each load and store.
// This file defines the hooks in place of ThreadSanitizer's runtime, and is not instrumented.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "backend.h"

Extent threadIdx, blockIdx, blockDim, gridDim;

// The linker's bounds of the program, which hold shared memory, literals and virtual tables.
extern "C" char __executable_start[], _end[];

namespace {

enum class Filling { Zero, Random, Lowest, Highest };
enum Mode : unsigned char { kRead = 1, kWrite = 2 };

struct Region {
    const char* name;
    char* start;
    bool is_variable;
    std::vector<char> initial;
    std::vector<unsigned char> modes; // For each byte.

    size_t size() const { return modes.size(); }
};

// Allocations lie so far apart that a stray index does not reach from one into another.
constexpr uintptr_t kFirstAddress = 0x1000'0000'0000;
constexpr uintptr_t kSpacing = 0x123'4567'9000;
constexpr uintptr_t kStackReach = 1 << 20;

Filling filling;
std::vector<Region> regions;
bool is_in_kernel = false;
const char* fault = "";
sigjmp_buf abandon_launch;

[[noreturn]] void fail(const char* subject, const char* problem) {
    std::fprintf(stderr, "%s: %s\n", subject, problem);
    std::exit(1);
}

[[noreturn]] void abandon(const char* reason) {
    fault = reason;
    siglongjmp(abandon_launch, 1);
}

// UBSan's checks are compiled to trap.
void on_trap(int) {
    abandon("undefined behaviour");
}

bool is_private(uintptr_t address) {
    const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    const bool is_in_program = address >= reinterpret_cast<uintptr_t>(__executable_start) &&
                               address < reinterpret_cast<uintptr_t>(_end);
    return is_in_program || address - frame < kStackReach;
}

void log_access(const void* start, size_t size, Mode mode) {
    if (!is_in_kernel) {
        return;
    }
    const auto address = reinterpret_cast<uintptr_t>(start);
    for (Region& region : regions) {
        const uintptr_t offset = address - reinterpret_cast<uintptr_t>(region.start);
        if (offset < region.size() && size <= region.size() - offset) {
            for (size_t i = 0; i < size; ++i) {
                region.modes[offset + i] |= mode;
            }
            return;
        }
    }
    if (!is_private(address)) {
        abandon("out of bounds");
    }
}

void add_region(const char* name, void* memory, size_t size, bool is_variable) {
    char* start = static_cast<char*>(memory);
    regions.push_back(
        {name, start, is_variable, {start, start + size}, std::vector<unsigned char>(size)});
}

// GCC does not instrument a structure that a call returns straight into memory.
void check_that_changes_were_logged(const char* case_name, const Region& region) {
    for (size_t i = 0; i < region.size(); ++i) {
        if (region.start[i] != region.initial[i] && !(region.modes[i] & kWrite)) {
            fail(case_name, "a store was not instrumented");
        }
    }
}

void print_ranges(const Region& region, Mode mode) {
    const char* separator = "";
    for (size_t end = 0; end < region.size(); ++end) {
        const size_t start = end;
        while (end < region.size() && (region.modes[end] & mode)) {
            ++end;
        }
        if (end > start) {
            std::printf("%s[%zu, %zu]", separator, start, end);
            separator = ", ";
        }
    }
}

void print_region(const Region& region) {
    std::printf(R"("%s": {"read": [)", region.name);
    print_ranges(region, kRead);
    std::printf(R"(], "write": [)");
    print_ranges(region, kWrite);
    std::printf("]}");
}

unsigned volume(Extent extent) {
    return extent.x * extent.y * extent.z;
}

Extent position_in(Extent extent, unsigned number) {
    return {number % extent.x, number / extent.x % extent.y, number / extent.x / extent.y};
}

void run_grid(void (*thread)(void*), void* closure) {
    for (unsigned block = 0; block < volume(gridDim); ++block) {
        blockIdx = position_in(gridDim, block);
        for (unsigned number = 0; number < volume(blockDim); ++number) {
            threadIdx = position_in(blockDim, number);
            thread(closure);
        }
    }
}

Filling parse_filling(const char* word) {
    const char* const words[] = {"zero", "random", "lowest", "highest"};
    for (size_t i = 0; i < std::size(words); ++i) {
        if (std::strcmp(word, words[i]) == 0) {
            return static_cast<Filling>(i);
        }
    }
    fail(word, "no such filling");
}

} // namespace

long next_datum(long lowest, long highest) {
    switch (filling) {
    case Filling::Random:
        return lowest + lrand48() % (highest - lowest + 1);
    case Filling::Lowest:
        return lowest;
    case Filling::Highest:
        return highest;
    default:
        return 0;
    }
}

void* allocate(const char* name, const void* contents, size_t size) {
    void* wanted = reinterpret_cast<void*>(kFirstAddress + regions.size() * kSpacing);
    void* start = mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        fail(name, "cannot be mapped");
    }
    std::memcpy(start, contents, size);
    add_region(name, start, size, false);
    return start;
}

void add_variable(const char* name, void* variable, const void* contents, size_t size) {
    if (contents != nullptr) {
        std::memcpy(variable, contents, size);
    }
    add_region(name, variable, size, true);
}

void run_threads(const Geometry& geometry, void (*thread)(void*), void* closure) {
    gridDim = geometry.grid;
    blockDim = geometry.block;
    fault = "";
    is_in_kernel = true;
    if (sigsetjmp(abandon_launch, 1) == 0) {
        run_grid(thread, closure);
    }
    is_in_kernel = false;
}

void finish_case(const char* name) {
    std::printf(R"({"case": "%s", "fault": "%s", "regions": {)", name, fault);
    for (const Region& region : regions) {
        check_that_changes_were_logged(name, region);
        std::printf("%s", &region == &regions.front() ? "" : ", ");
        print_region(region);
        if (!region.is_variable) {
            munmap(region.start, region.size());
        }
    }
    std::printf("}}\n");
    regions.clear();
}

#define HOOKS_OF_SIZE(size)                                                                        \
    void __tsan_read##size(void* start) {                                                          \
        log_access(start, size, kRead);                                                            \
    }                                                                                              \
    void __tsan_write##size(void* start) {                                                         \
        log_access(start, size, kWrite);                                                           \
    }

extern "C" {
HOOKS_OF_SIZE(1)
HOOKS_OF_SIZE(2)
HOOKS_OF_SIZE(4)
HOOKS_OF_SIZE(8)
HOOKS_OF_SIZE(16)

void __tsan_read_range(void* start, size_t size) {
    log_access(start, size, kRead);
}

void __tsan_write_range(void* start, size_t size) {
    log_access(start, size, kWrite);
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit(void*) {}
void __tsan_vptr_update(void*, void*) {}
}

int main(int count, char** arguments) {
    if (count != 2) {
        fail(arguments[0], "needs the name of a filling");
    }
    filling = parse_filling(arguments[1]);
    signal(SIGILL, on_trap);
    signal(SIGTRAP, on_trap);
    launch_cases();
}
