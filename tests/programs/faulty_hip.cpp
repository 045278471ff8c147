// A libamdhip64 that is the stand-in, which it links, except for what FAULT does to its event wait.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

extern "C" int hipEventSynchronize(void* event) {
    const std::string fault = std::getenv("FAULT");
    while (fault == "hang") {
        pause();
    }
    if (fault == "crash") {
        std::abort();
    }
    if (fault == "refuse") {
        return 801;
    }
    if (fault == "return early") {
        return 0;
    }
    void* standin = dlopen("libhazard_standin_hip.so", RTLD_NOW | RTLD_NOLOAD);
    return reinterpret_cast<int (*)(void*)>(dlsym(standin, "hipEventSynchronize"))(event);
}
