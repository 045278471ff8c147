// Enough of libcuda and libamdhip64 for the vendors' Python bindings to list two GPUs, of which the
// second is integrated. DRIVER_STATUS makes the first call fail.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace {

constexpr int cuda_integrated = 18;
constexpr int hip_integrated = 16;

int status() {
    const char* text = std::getenv("DRIVER_STATUS");
    return text != nullptr ? std::atoi(text) : 0;
}

int count(int* devices) {
    *devices = 2;
    return status();
}

int get(int* device, int index) {
    *device = index;
    return 0;
}

int name(char* text, int size, int device) {
    std::snprintf(text, size, device == 0 ? "Test card" : "Test \x1b[31mAPU");
    return 0;
}

int error_name(int, const char** text) {
    *text = "CUDA_ERROR_NOT_INITIALIZED";
    return 0;
}

template <int integrated> int attribute(int* value, int which, int device) {
    *value = which == integrated && device == 1;
    return 0;
}

} // namespace

extern "C" {

int cuGetProcAddress_v2(const char* symbol, void** function, int, unsigned long, int*) {
    static std::map<std::string, void*> functions = {
        {"cuInit", reinterpret_cast<void*>(status)},
        {"cuGetErrorName", reinterpret_cast<void*>(error_name)},
        {"cuDeviceGetCount", reinterpret_cast<void*>(count)},
        {"cuDeviceGet", reinterpret_cast<void*>(get)},
        {"cuDeviceGetName", reinterpret_cast<void*>(name)},
        {"cuDeviceGetAttribute", reinterpret_cast<void*>(attribute<cuda_integrated>)},
    };
    *function = functions[symbol];
    return 0;
}

int hipGetDeviceCount(int* devices) {
    return count(devices);
}

int hipDeviceGetName(char* text, int size, int device) {
    return name(text, size, device);
}

int hipDeviceGetAttribute(int* value, int which, int device) {
    return attribute<hip_integrated>(value, which, device);
}
}
