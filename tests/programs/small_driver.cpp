// A libcuda.so.1 that is not hazard-trace's. It does no work, and answers the questions that the
// stand-in does not. With UNEXPORTED set, cuGetProcAddress gives addresses that have no name.
// With NO_PARAMETERS set, it names a kernel but answers with that status when asked for a
// parameter.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "small_driver.h"

namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidHandle = 400;
constexpr int kNotFound = 500;

thread_local long current_context = 0;

int succeed() {
    return 0;
}

int allocate(void** memory, size_t size) {
    *memory = std::calloc(size, 1);
    return 0;
}

int create(void** handle) {
    return allocate(handle, 1);
}

int name_of(const char** name, const SmallKernel* kernel, bool is_function) {
    *name = kernel->symbol;
    return kernel->is_function == is_function ? 0 : kInvalidHandle;
}

int parameter_of(size_t index, size_t* offset, size_t* size) {
    if (const char* status = std::getenv("NO_PARAMETERS")) {
        return std::atoi(status);
    }
    *offset = 8 * index;
    *size = 8;
    return index < 2 ? 0 : kInvalidValue;
}

void* unexported(const std::string& name) {
    if (name == "cuMemAlloc" || name == "cuMemAllocHost") {
        return reinterpret_cast<void*>(allocate);
    }
    if (name == "cuStreamCreate") {
        return reinterpret_cast<void*>(create);
    }
    const bool does_nothing = name.rfind("cuMem", 0) == 0 || name == "cuStreamSynchronize";
    return does_nothing ? reinterpret_cast<void*>(succeed) : nullptr;
}

} // namespace

#define FUNCTION(name, parameters, result)                                                         \
    extern "C" int name parameters {                                                               \
        return result;                                                                             \
    }

FUNCTION(cuInit, (), 0)
FUNCTION(cuMemAlloc, (), kInvalidValue)
FUNCTION(cuMemAlloc_v2, (void** memory, size_t size), allocate(memory, size))
FUNCTION(cuMemAllocHost_v2, (void** memory, size_t size), allocate(memory, size))
FUNCTION(cuStreamCreate, (void** stream), create(stream))
FUNCTION(cuStreamSynchronize, (), 0)
FUNCTION(cuStreamSynchronize_ptsz, (), 0)
FUNCTION(cuStreamWaitValue32_v2, (), 0)
FUNCTION(cuMemcpyHtoDAsync_v2, (), 0)
FUNCTION(cuMemcpyHtoDAsync_v2_ptsz, (), 0)
FUNCTION(cuLaunchKernel, (), 0)
FUNCTION(cuDevicePrimaryCtxRetain, (), 0)
FUNCTION(cuModuleLoadData, (void** module), create(module))
FUNCTION(cuModuleGetFunction, (SmallKernel * *function, void*, const char* symbol),
         (*function = new SmallKernel{strdup(symbol), true}, 0))
FUNCTION(cuCtxSetCurrent, (long context), (current_context = context, 0))
FUNCTION(cuCtxGetDevice, (int* device), (*device = static_cast<int>(current_context), 0))
FUNCTION(cuFuncGetName, (const char** name, SmallKernel* kernel), name_of(name, kernel, true))
FUNCTION(cuKernelGetName, (const char** name, SmallKernel* kernel), name_of(name, kernel, false))
FUNCTION(cuFuncGetParamInfo, (SmallKernel * kernel, size_t index, size_t* offset, size_t* size),
         kernel->is_function ? parameter_of(index, offset, size) : kInvalidHandle)
FUNCTION(cuKernelGetParamInfo, (SmallKernel * kernel, size_t index, size_t* offset, size_t* size),
         kernel->is_function ? kInvalidHandle : parameter_of(index, offset, size))

extern "C" {
int cuSomeVariable = 42;

double cuFunctionOfTheFuture(float small, Large large, long number, double wide) {
    return small + static_cast<double>(large.words[7] + number) + wide;
}

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long flags) {
    void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *function = std::getenv("UNEXPORTED") != nullptr ? unexported(name) : nullptr;
    for (const char* revision : {version >= 3020 ? "_v2" : "", ""}) {
        for (const char* variant : {flags == 2 ? "_ptsz" : "", ""}) {
            // As the real one, it does not go through dlsym.
            const std::string symbol = std::string(name) + revision + variant;
            *function =
                *function != nullptr ? *function : dlvsym(self, symbol.c_str(), "libcuda.so.1");
        }
    }
    return *function != nullptr ? 0 : kNotFound;
}
}
