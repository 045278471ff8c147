// Reaches one CUDA call by many paths, again and again, and prints each time what glibc's own
// backtrace makes of the path. Built with -DFRAME, it is a library that is one step of such a path.
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <csignal>
#include <random>
#include <utility>

#include "bare_cuda.h"

// Keeps a call from becoming a jump, and an object on the stack.
#define KEEP(value) asm volatile("" : : "r"(value) : "memory")

#ifdef FRAME
extern "C" void pass_through(void (*next)()) {
    char room[FRAME];
    next();
    KEEP(room);
}
#else
namespace {

using Step = void (*)();

constexpr int kRecordedDepth = 48;

Event event = nullptr;
std::array<Step, 80> path;
std::size_t position = 0;
std::size_t padding = 16;

[[gnu::always_inline]] inline void go_on() {
    path[position++]();
    KEEP(0);
}

void arrive() {
    MUST(cudaEventRecord(event, nullptr));
    void* frames[kRecordedDepth];
    const int depth = backtrace(frames, kRecordedDepth);
    for (int index = 0; index < depth; ++index) {
        Dl_info place{};
        dladdr(frames[index], &place);
        std::printf("%s:%p ", place.dli_fname, frames[index]);
    }
    std::puts("");
}

// These differ in nothing but their address.
template <int Number> void plain() {
    go_on();
    KEEP(Number);
}

void large() {
    char room[100'000];
    go_on();
    KEEP(room);
}

// An earlier path's return addresses are still in its room.
void of_varying_size() {
    void* room = alloca(padding);
    go_on();
    KEEP(room);
}

void realigned() {
    alignas(128) char fixed[128];
    void* room = alloca(padding);
    go_on();
    KEEP(fixed);
    KEEP(room);
}

void with_clean_up() {
    const std::string text(padding, 'x');
    if (padding == 0) {
        return;
    }
    go_on();
    KEEP(text.data());
}

void through_a_signal() {
    struct sigaction action{};
    action.sa_handler = [](int) { go_on(); };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    KEEP(0);
}

template <int... Numbers> constexpr auto make_steps(std::integer_sequence<int, Numbers...>) {
    return std::array<Step, sizeof...(Numbers) + 6>{plain<Numbers>..., large,     of_varying_size,
                                                    of_varying_size,   realigned, with_clean_up,
                                                    through_a_signal};
}

void take_random_paths() {
    constexpr auto kSteps = make_steps(std::make_integer_sequence<int, 12>());
    std::mt19937 sizes(0);
    for (unsigned walk = 0; walk < 1500; ++walk) {
        std::mt19937 choices(static_cast<unsigned>(sizes() % 300));
        const std::size_t length = choices() % 20 == 0 ? 60 : choices() % 5;
        for (std::size_t index = 0; index < length; ++index) {
            path[index] = kSteps[choices() % (length == 60 ? 12 : kSteps.size())];
        }
        path[length] = arrive;
        position = 0;
        padding = 16 * (1 + sizes() % 12);
        go_on();
    }
}

void pass_through_each(char** libraries) {
    for (; *libraries != nullptr; ++libraries) {
        void* library = dlopen(*libraries, RTLD_NOW);
        reinterpret_cast<void (*)(Step)>(dlsym(library, "pass_through"))(arrive);
        dlclose(library);
    }
}

} // namespace

int main(int count, char** arguments) {
    event = new_event();
    if (count > 1) {
        pass_through_each(arguments + 1);
    } else {
        take_random_paths();
    }
}
#endif
