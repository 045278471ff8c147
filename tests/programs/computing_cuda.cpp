// A libcuda that is the stand-in, which it links, but runs the kernels of `make test-gpu` on the
// host. FAULT can make it add wrongly, or crash.
#include <dlfcn.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <string>

#define __device__
#define __global__
static unsigned THREAD;
#include "../gpu/programs/kernels.h"

namespace {

using Work = std::function<void()>;

std::map<void*, std::string> names;

template <class... Arguments> int call_standin(const char* name, Arguments... arguments) {
    void* standin = dlopen("libhazard_standin_cuda.so", RTLD_NOW | RTLD_NOLOAD);
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(standin, name))(arguments...);
}

bool has_fault(const std::string& fault) {
    const char* chosen = std::getenv("FAULT");
    return chosen != nullptr && chosen == fault;
}

Work work_of(const std::string& kernel, void** arguments) {
    const auto memory = [&](int index) { return *static_cast<float**>(arguments[index]); };
    const auto number = [&](int index) { return *static_cast<float*>(arguments[index]); };
    if (kernel == "_Z4fillPff") {
        return std::bind(fill, memory(0), number(1));
    }
    if (kernel == "_Z3addPKfPff") {
        const float error = has_fault("wrong sums") ? 0.5f : 0;
        return std::bind(add, memory(0), memory(1), number(2) + error);
    }
    return [] {};
}

// A graph may run it again, so the work is never freed.
void run_block(void* work) {
    for (THREAD = 0; THREAD < gpu::kThreads; ++THREAD) {
        (*static_cast<Work*>(work))();
    }
}

} // namespace

extern "C" int cuModuleGetFunction(void** function, void* module, const char* name) {
    const int status = call_standin("cuModuleGetFunction", function, module, name);
    names[*function] = name;
    return status;
}

extern "C" int cuLaunchKernel(void* function, unsigned, unsigned, unsigned, unsigned, unsigned,
                              unsigned, unsigned, void* stream, void** arguments, void**) {
    if (has_fault("crash")) {
        std::abort();
    }
    return call_standin("cuLaunchHostFunc", stream, run_block,
                        new Work(work_of(names.at(function), arguments)));
}
