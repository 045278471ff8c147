// What small_driver.cpp shares with its callers.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

// Each has two parameters of 8 bytes.
struct SmallKernel {
    const char* symbol;
    bool is_function;
};

struct Large {
    long words[8];
};

using Function = int (*)(...);

inline void* driver() {
    return dlopen("libcuda.so.1", RTLD_NOW);
}

// The way of cudart and cuda-python: cuGetProcAddress is asked for itself first.
inline Function entry_point(const char* name, unsigned long flags = 0, int version = 12080) {
    auto look_up = reinterpret_cast<Function>(dlsym(driver(), "cuGetProcAddress_v2"));
    Function function = nullptr;
    if (look_up("cuGetProcAddress", &look_up, 12080, 0UL, nullptr) != 0 ||
        look_up(name, &function, version, flags, nullptr) != 0) {
        std::fprintf(stderr, "no %s\n", name);
        std::exit(9);
    }
    return function;
}
