// open_libraries LIBRARY ARGUMENTS...: runs the library's main. ALSO_OPEN names one to open first.
#include <dlfcn.h>

#include <cstdlib>

int main(int count, char** arguments) {
    if (const char* other = std::getenv("ALSO_OPEN")) {
        dlsym(dlopen(other, RTLD_NOW), "main");
    }
    void* entry = dlsym(dlopen(arguments[1], RTLD_NOW), "main");
    return reinterpret_cast<int (*)(int, char**)>(entry)(count - 1, arguments + 1);
}
