// A libcuda that is the stand-in, which it links, without the functions that WITHHELD names.
#include <dlfcn.h>

#include <cstdlib>
#include <string>

extern "C" int cuGetProcAddress_v2(const char* name, void** function, int version,
                                   unsigned long flags, int* outcome) {
    const std::string withheld = std::getenv("WITHHELD") + std::string(" ");
    if (withheld.find(name + std::string(" ")) != std::string::npos) {
        *function = nullptr;
        return 0;
    }
    void* standin = dlopen("libhazard_standin_cuda.so", RTLD_NOW | RTLD_NOLOAD);
    const auto look_up =
        reinterpret_cast<decltype(&cuGetProcAddress_v2)>(dlsym(standin, "cuGetProcAddress_v2"));
    return look_up(name, function, version, flags, outcome);
}
