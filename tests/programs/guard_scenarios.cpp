// guard_scenarios NAME [fixed]: the host's own loads and stores in CUDA's memory, for
// --watch-reads.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "bare_cuda.h"

extern "C" {
int cudaMallocManaged(void** memory, size_t size, unsigned flags);
int cudaHostRegister(void* memory, size_t size, unsigned flags);
int cudaMemcpy(void* to, const void* from, size_t size, int kind);
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept;
}

namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kFirst = 128; // Work uses the four bytes from here.
constexpr std::size_t kUsed = 4;
constexpr int kAnyWay = 4;
constexpr int kSmallestSignalStack = 249; // _SC_MINSIGSTKSZ, of glibc 2.34.

bool fixed = false;
Stream stream;
char* device;

char* managed_memory() {
    void* memory = nullptr;
    MUST(cudaMallocManaged(&memory, kPage, 1));
    return static_cast<char*>(memory);
}

char* registered_memory(int protection) {
    void* memory = mmap(nullptr, kPage, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(cudaHostRegister(memory, kPage, 0));
    return static_cast<char*>(memory);
}

volatile char* download(char* memory, std::size_t first = kFirst) {
    MUST(cudaMemcpyAsync(memory + first, device, kUsed, kAnyWay, stream));
    return memory;
}

volatile char* upload(char* memory) {
    MUST(cudaMemcpyAsync(device, memory + kFirst, kUsed, kAnyWay, stream));
    return memory;
}

void use_neighbours(volatile char* memory) {
    memory[kFirst - 1] = memory[kFirst + kUsed];
}

// Every scenario's racy access is in here, or below.
void access(volatile char* memory, bool is_store) {
    use_neighbours(memory);
    if (fixed) {
        MUST(cudaStreamSynchronize(stream));
    }
    memory += kFirst;
    if (is_store) {
        *memory = 0;
    } else {
        static_cast<void>(+*memory);
    }
}

void read_managed() {
    access(download(managed_memory()), false);
}

void store_into_managed_result() {
    access(download(managed_memory()), true);
}

void store_same_into_managed_input() {
    access(upload(managed_memory()), true);
}

void read_managed_upload_from_pageable() {
    char* memory = managed_memory();
    const char source[kUsed] = {};
    MUST(cudaMemcpyAsync(memory + kFirst, source, kUsed, kAnyWay, stream));
    access(memory, false);
}

void store_same_into_registered_input() {
    access(upload(registered_memory(PROT_READ | PROT_WRITE)), true);
}

// The fault's address is a neighbour's. When fixed, the access ends just short.
void load_across_the_edge() {
    volatile char* memory = download(pinned_memory(kPage));
    std::uint64_t value;
    asm volatile("movq (%1), %0" : "=r"(value) : "r"(memory + kFirst - (fixed ? 8 : 7)));
}

void store_across_the_edge() {
    volatile char* memory = upload(pinned_memory(kPage));
    asm volatile("pxor %%xmm0, %%xmm0; movups %%xmm0, -16(%0,%1,2)" ::"r"(memory + kFirst - 2),
                 "r"(std::size_t{fixed ? 1u : 2u})
                 : "xmm0", "memory");
}

// The C library has other instructions for each of these sizes.
void copy_across_the_edge() {
    char copy[256];
    for (volatile std::size_t size : {8, 16, 32, 64}) {
        char* memory = const_cast<char*>(download(pinned_memory(kPage)));
        std::memcpy(copy, memory + kFirst - size + !fixed, size);
        asm volatile("" ::"r"(copy) : "memory");
    }
}

void string_beside_a_result() {
    char* memory = pinned_memory(kPage);
    std::strcpy(memory + kFirst - 4, "abc");
    download(memory);
    const char* volatile text = memory + kFirst - 4;
    volatile std::size_t size = 4;
    MUST(std::strlen(text) != 3 || std::strcmp(text, "abc") != 0 || std::memcmp(text, "abc", size));
    access(memory, false);
}

void read_then_store() {
    volatile char* memory = download(pinned_memory(kPage));
    access(memory, false);
    access(memory, true);
}

// One range's finding must not lift the guard of the next.
void read_two_results() {
    char* memory = pinned_memory(kPage);
    download(memory);
    download(memory, kFirst + 8);
    access(memory, false);
    access(memory + 8, false);
}

void read_with_signals_blocked() {
    volatile char* memory = download(pinned_memory(kPage));
    std::thread([memory] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        sigprocmask(SIG_SETMASK, &all, nullptr);
        access(memory, false);
    }).join();
}

void neighbours_in_a_handler() {
    static volatile char* memory = download(pinned_memory(kPage));
    struct sigaction action{};
    action.sa_handler = [](int) { use_neighbours(memory); };
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    access(memory, false);
}

void handlers_of_strict_c() {
    static volatile int traps = 0;
    __sysv_signal(SIGSEGV, [](int) { _exit(7); });
    __sysv_signal(SIGTRAP, [](int) { traps = traps + 1; });
    access(download(pinned_memory(kPage)), false);
    raise(SIGTRAP);
    MUST(traps != 1);
}

// Just enough for the kernel's frame and a handler that does little, as a crash reporter has.
void small_signal_stack() {
    constexpr char kUntouched = 0x55;
    constexpr std::size_t kBelow = 64 << 10;
    const std::size_t size =
        static_cast<std::size_t>(std::max(sysconf(kSmallestSignalStack), 4096L)) + 2048;
    static std::vector<char> memory(kBelow + size, kUntouched);
    const stack_t stack{memory.data() + kBelow, 0, size};
    MUST(sigaltstack(&stack, nullptr));
    struct sigaction action{};
    action.sa_handler = [](int) { _exit(7); };
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGSEGV, &action, nullptr);
    access(download(pinned_memory(kPage)), false);
    MUST(std::count(memory.data(), memory.data() + kBelow, kUntouched) != kBelow);
}

// It needs slow_wait_shim.cpp.
void read_during_another_threads_wait() {
    volatile char* memory = download(pinned_memory(kPage));
    int entered[2], go_on[2];
    MUST(pipe(entered) || pipe(go_on));
    setenv("SLOW_WAIT", (std::to_string(entered[1]) + " " + std::to_string(go_on[0])).c_str(), 1);
    std::thread waiter([] { cudaDeviceSynchronize(); });
    char byte = 0;
    MUST(read(entered[0], &byte, 1) != 1);
    access(memory, false);
    MUST(write(go_on[1], &byte, 1) != 1);
    waiter.join();
}

// The blocking copy waits for the blocking stream, so the page must be open to the kernel again.
void system_call_after_an_implicit_wait() {
    MUST(cudaStreamCreateWithFlags(&stream, 0));
    char* memory = pinned_memory(kPage);
    download(memory);
    char other[kUsed];
    MUST(cudaMemcpy(other, device, kUsed, kAnyWay));
    int ends[2];
    MUST(pipe(ends) || write(ends[1], memory + kFirst, kUsed) != kUsed);
}

void read_only_input_stays_so() {
    volatile char* memory = upload(registered_memory(PROT_READ));
    MUST(cudaStreamSynchronize(stream));
    MUST(read(open("/dev/zero", O_RDONLY), const_cast<char*>(memory), 1) != -1);
}

void jump_into_a_guarded_page() {
    reinterpret_cast<void (*)()>(const_cast<char*>(download(pinned_memory(kPage))))();
}

#define SCENARIO(name) {#name, name}

const std::map<std::string, void (*)()> kScenarios = {
    SCENARIO(read_managed),
    SCENARIO(store_into_managed_result),
    SCENARIO(store_same_into_managed_input),
    SCENARIO(read_managed_upload_from_pageable),
    SCENARIO(store_same_into_registered_input),
    SCENARIO(load_across_the_edge),
    SCENARIO(store_across_the_edge),
    SCENARIO(copy_across_the_edge),
    SCENARIO(string_beside_a_result),
    SCENARIO(read_then_store),
    SCENARIO(read_two_results),
    SCENARIO(read_with_signals_blocked),
    SCENARIO(neighbours_in_a_handler),
    SCENARIO(handlers_of_strict_c),
    SCENARIO(small_signal_stack),
    SCENARIO(read_during_another_threads_wait),
    SCENARIO(system_call_after_an_implicit_wait),
    SCENARIO(read_only_input_stays_so),
    SCENARIO(jump_into_a_guarded_page),
};

} // namespace

int main(int count, char** arguments) {
    fixed = count > 2 && std::strcmp(arguments[2], "fixed") == 0;
    stream = new_stream();
    device = device_memory(kPage);
    kScenarios.at(arguments[1])();
    MUST(cudaStreamSynchronize(stream));
}
