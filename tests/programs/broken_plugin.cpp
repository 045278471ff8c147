// A ggml backend that crashes as it starts, or hangs if HANG is set.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" void* ggml_backend_init() {
    while (std::getenv("HANG") != nullptr) {
        pause();
    }
    std::fputs("the device is on fire\n", stderr);
    std::abort();
}
