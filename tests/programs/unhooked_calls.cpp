// unhooked_calls NAME: some recorded work, and a call that has no hook. It runs on
// small_runtime.cpp. Built as a library, `run` is called by the program's "plugin PATH NAME".
#include <dlfcn.h>

#include <cstdio>
#include <string>

extern "C" {
int cudaMalloc(void**, size_t);
int cudaMemsetAsync(void*, int, size_t, void*);
int cudaStreamSynchronize(void*);
int cudaGetDeviceCount(int*);
int cudaIpcOpenMemHandle();
double cudaFunctionOfTheFuture(double, long);
int cuOwnFunction(); // Of one of the program's own libraries.
}

int (*volatile table[])() = {cudaIpcOpenMemHandle};

extern "C" void run(const std::string& name) {
    int count = 0;
    if (name == "direct") {
        std::printf("%g %g\n", cudaFunctionOfTheFuture(0.5, 2), cudaFunctionOfTheFuture(1.5, 2));
    } else if (name == "table") {
        table[0]();
    } else if (name == "harmless") {
        cudaGetDeviceCount(&count);
    } else if (name == "own") {
        cuOwnFunction();
    }
}

int main(int count, char** arguments) {
    if (count > 3) {
        void* plugin = dlopen(arguments[2], RTLD_LAZY);
        reinterpret_cast<decltype(&run)>(dlsym(plugin, "run"))(arguments[3]);
    } else {
        run(arguments[1]);
    }
    void* memory = nullptr;
    cudaMalloc(&memory, 8);
    cudaMemsetAsync(memory, 0, 8, nullptr);
    cudaStreamSynchronize(nullptr);
}
