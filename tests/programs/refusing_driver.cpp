// A libcuda.so.1 that has every function and no private table. It prints each name that is looked
// up, and the file that the question comes from.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

namespace {

int refuse() {
    return 100; // No device.
}

} // namespace

extern "C" int cuDriverGetVersion(int* version) {
    *version = 13000;
    return 0;
}

extern "C" int cuGetProcAddress_v2(const char* name, void** function) {
    Dl_info caller{};
    dladdr(__builtin_return_address(0), &caller);
    std::printf("%s from %s\n", name, std::strrchr(caller.dli_fname, '/') + 1);
    *function = reinterpret_cast<void*>(refuse);
    if (std::strcmp(name, "cuGetProcAddress") == 0) {
        *function = reinterpret_cast<void*>(cuGetProcAddress_v2);
    } else if (std::strcmp(name, "cuDriverGetVersion") == 0) {
        *function = reinterpret_cast<void*>(cuDriverGetVersion);
    }
    return 0;
}
