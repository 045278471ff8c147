// store_stacks NAME [fixed]: stores into inputs that share a page, in programs that page protection
// could disturb. Each exits with 0 only if it was not disturbed.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#include "bare_cuda.h"

constexpr std::size_t kPage = 4096;
constexpr std::size_t kSize = 64;
constexpr int kAnyWay = 4;

bool fixed = false;
Stream stream;
char* device;
char* page;

char* part(std::size_t number) {
    return page + number * kSize;
}

// The first three parts are inputs, and the fourth is a result. The others are free.
void submit() {
    for (std::size_t number = 0; number < 3; ++number) {
        MUST(cudaMemcpyAsync(device + number * kSize, part(number), kSize, kAnyWay, stream));
    }
    MUST(cudaMemcpyAsync(part(3), device, kSize, kAnyWay, stream));
    if (fixed) {
        MUST(cudaStreamSynchronize(stream));
    }
}

void fill_positions() {
    for (std::size_t index = 0; index < kSize; ++index) {
        ++part(0)[index];
    }
}

void fill_mask() {
    std::memset(part(1), *part(1) + 1, kSize);
}

void store_the_same() {
    volatile char* input = part(2);
    *input = *input;
}

void writers() {
    for (int round = 0; round < 3; ++round) {
        submit();
        fill_positions();
        store_the_same();
        fill_mask();
        static_cast<void>(+*static_cast<volatile char*>(part(3)));
        MUST(cudaStreamSynchronize(stream));
    }
    std::printf("%d %d\n", *part(0), *part(1));
}

void load_input() {
    MUST(read(open("/proc/self/exe", O_RDONLY), part(2), kSize) != kSize);
}

void fill_neighbours() {
    const int zeros = open("/dev/zero", O_RDONLY);
    iovec vector{part(5), kSize};
    FILE* unbuffered = fdopen(zeros, "r");
    std::setvbuf(unbuffered, nullptr, _IONBF, 0);
    MUST(read(zeros, part(5), kSize) != kSize);
    MUST(pread(zeros, part(5), kSize, 0) != kSize);
    MUST(readv(zeros, &vector, 1) != kSize);
    MUST(syscall(SYS_read, zeros, part(5), kSize) != kSize);
    MUST(std::fread(part(5), 1, kSize, unbuffered) != kSize);
    MUST(getrandom(part(5), kSize, 0) != kSize);
    MUST(write(open("/dev/null", O_WRONLY), part(0), kSize) != kSize);
}

// Its first byte shows that the thread is inside the call before there is any guard.
void receive_across_a_submission() {
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    std::thread receiver([&] { MUST(recv(ends[0], part(6), 2, MSG_WAITALL) != 2); });
    MUST(write(ends[1], "a", 1) != 1);
    while (*static_cast<volatile char*>(part(6)) != 'a') {
        std::this_thread::yield();
    }
    submit();
    MUST(write(ends[1], "b", 1) != 1);
    receiver.join();
}

void system_calls() {
    receive_across_a_submission();
    fill_neighbours();
    load_input();
    fill_positions();
}

void await_child() {
    int status = 0;
    MUST(wait(&status) < 0 || status != 0);
}

void own_handler_and_child() {
    static char* own =
        static_cast<char*>(mmap(nullptr, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    static volatile int faults = 0;
    std::signal(SIGSEGV, [](int) {
        faults = faults + 1;
        mprotect(own, kPage, PROT_WRITE);
    });
    submit();
    *static_cast<volatile char*>(own) = 1;
    if (fork() == 0) {
        fill_neighbours();
        fill_mask();
        _exit(0);
    }
    await_child();
    std::thread([] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        fill_positions();
    }).join();
    MUST(faults != 1);
}

// It takes no argument, so that its frame is as small as can be.
int call_the_kernel() {
    return static_cast<int>(write(STDOUT_FILENO, "", 0));
}

void top_of_a_stack() {
    constexpr std::size_t kStack = 64 * kPage;
    char* stack = static_cast<char*>(
        mmap(nullptr, kStack + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    MUST(mprotect(stack, kStack, PROT_READ | PROT_WRITE));
    const auto start = reinterpret_cast<int (*)(void*)>(reinterpret_cast<void*>(call_the_kernel));
    MUST(clone(start, stack + kStack, SIGCHLD, nullptr) < 0);
    await_child();
    writers();
}

// Stepping over all of these would take hours.
void busy_neighbour() {
    submit();
    for (int count = 0; count < 200'000'000; ++count) {
        *static_cast<volatile char*>(part(5)) = 1;
    }
    fill_positions();
}

void raw_handler() {
    const unsigned long default_action[4] = {};
    MUST(syscall(SYS_rt_sigaction, SIGSEGV, default_action, nullptr, sizeof(long)));
    writers();
}

// The parent is the debugger. A signal to the child would stop it, which is no exit.
void debugged() {
    if (fork() == 0) {
        MUST(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr));
        writers();
        std::exit(0);
    }
    await_child();
}

void asynchronous_io() {
    submit();
    unsigned long context = 0;
    syscall(SYS_io_setup, 1, &context);
    fill_positions();
}

#define SCENARIO(name) {#name, name}

int main(int count, char** arguments) {
    const std::map<std::string, void (*)()> scenarios = {
        SCENARIO(writers),         SCENARIO(system_calls),   SCENARIO(own_handler_and_child),
        SCENARIO(busy_neighbour),  SCENARIO(raw_handler),    SCENARIO(debugged),
        SCENARIO(asynchronous_io), SCENARIO(top_of_a_stack),
    };
    fixed = count > 2;
    stream = new_stream();
    device = device_memory(kPage);
    page = pinned_memory(kPage);
    scenarios.at(arguments[1])();
    MUST(cudaStreamSynchronize(stream));
}
