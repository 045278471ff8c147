// As a program, prints which runtime it reaches, and which one the plugin that it is given does.
#include <dlfcn.h>

#include <cstdio>

extern "C" int cudaEventQuery(void*);

extern "C" int which_runtime() {
    const volatile int version = cudaEventQuery(nullptr);
    return version;
}

int main(int, char** arguments) {
    const int own = which_runtime();
    void* plugin = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    std::printf("%d %d\n", own, reinterpret_cast<int (*)()>(dlsym(plugin, "which_runtime"))());
}
