// python_hosts [LIBPYTHON CODE]: a program that embeds Python, and starts it twice.
// With -DPRETENDED_VERSION it only poses as one, whose thread's state is nonsense.
#include <dlfcn.h>

#include "bare_cuda.h"

#ifdef PRETENDED_VERSION

extern "C" {
extern const unsigned long Py_Version = PRETENDED_VERSION;

int _Py_IsFinalizing() {
    return 0;
}

int Py_IsFinalizing() {
    return 0;
}

void* PyGILState_GetThisThreadState() {
    static unsigned long state[64];
    for (unsigned long& word : state) {
        word = 0x7000'0000'1000;
    }
    return state;
}
}

int main() {
    char* memory = device_memory(256);
    MUST(cudaMemsetAsync(memory, 0, 256, new_stream()));
    MUST(cudaMemsetAsync(memory, 0, 256, new_stream()));
}

#else

char* memory = nullptr;

extern "C" void fill_natively() {
    MUST(cudaMemsetAsync(memory, 0, 256, new_stream()));
}

int main(int, char** arguments) {
    memory = device_memory(256);
    fill_natively();
    void* python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    for (int round = 0; round < 2; ++round) {
        reinterpret_cast<void (*)()>(dlsym(python, "Py_Initialize"))();
        const auto run =
            reinterpret_cast<int (*)(const char*)>(dlsym(python, "PyRun_SimpleString"));
        MUST(run(arguments[2]));
        reinterpret_cast<void (*)()>(dlsym(python, "Py_Finalize"))();
        MUST(cudaDeviceSynchronize());
        fill_natively();
    }
}

#endif
