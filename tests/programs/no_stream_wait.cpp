// Preloaded into a CUDA program, this drops the cudaStreamWaitEvent whose number, counted from 1,
// is in DROPPED_WAIT.
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

extern "C" int cudaStreamWaitEvent(void* stream, void* event, unsigned flags) {
    static std::atomic<int> count{0};
    if (++count == std::atoi(std::getenv("DROPPED_WAIT"))) {
        return 0;
    }
    const auto next = reinterpret_cast<decltype(&cudaStreamWaitEvent)>(dlsym(RTLD_NEXT, __func__));
    return next(stream, event, flags);
}
