// loader IMAGE NAME [fixed]: launches the kernels of module.cu through the driver.
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

#define MUST(call)                                                                                 \
    if ((call) != CUDA_SUCCESS) {                                                                  \
        std::fprintf(stderr, "failed: %s\n", #call);                                               \
        std::exit(9);                                                                              \
    }

namespace {

constexpr unsigned kThreads = 32;
constexpr long kHalf = kThreads / 2;

struct Arguments {
    CUdeviceptr first;
    long count;
};

// The image is wiped and freed as soon as it is loaded.
CUmodule load(const char* path) {
    std::ifstream file(path, std::ios::binary);
    std::string image(std::istreambuf_iterator<char>(file), {});
    CUmodule module = nullptr;
    MUST(cuModuleLoadData(&module, image.c_str()));
    std::fill(image.begin(), image.end(), '?');
    return module;
}

CUstream new_stream() {
    CUstream stream = nullptr;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUfunction function_of(CUmodule module, const char* name) {
    CUfunction function = nullptr;
    MUST(cuModuleGetFunction(&function, module, name));
    return function;
}

void launch(CUfunction function, CUstream stream, Arguments arguments) {
    void* values[] = {&arguments.first, &arguments.count};
    MUST(cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, stream, values, nullptr));
}

void launch_packed(CUfunction function, CUstream stream, Arguments arguments) {
    size_t size = sizeof(arguments);
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    MUST(cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, stream, nullptr, extra));
}

struct Rig {
    const char* path;
    bool fixed;
    CUmodule module = load(path);
    CUstream one = new_stream(), two = new_stream();
};

void write_halves(Rig& rig, decltype(launch) start) {
    CUdeviceptr memory = 0;
    MUST(cuMemAlloc(&memory, kThreads * sizeof(int)));
    const CUfunction put = function_of(rig.module, "put");
    start(put, rig.one, {memory, rig.fixed ? kHalf : kHalf + 1});
    start(put, rig.two, {memory + kHalf * sizeof(int), kHalf});
}

void halves(Rig& rig) {
    write_halves(rig, launch);
}

void packed(Rig& rig) {
    write_halves(rig, launch_packed);
}

// Each load has variables of its own.
void loaded_twice(Rig& rig) {
    const CUmodule other = load(rig.path);
    launch(function_of(rig.module, "put_totals"), rig.one, {1, kHalf});
    launch(function_of(rig.fixed ? other : rig.module, "put_totals"), rig.two, {1, kHalf});
}

void global(Rig& rig) {
    const CUmodule other = load(rig.path);
    launch(function_of(rig.module, "put_totals"), rig.one, {1, kHalf});
    CUdeviceptr totals = 0;
    MUST(cuModuleGetGlobal(&totals, nullptr, rig.fixed ? other : rig.module, "totals"));
    MUST(cuMemsetD32Async(totals, 0, kThreads, rig.two));
}

void no_arguments(Rig& rig) {
    const CUfunction reset = function_of(rig.module, "reset_totals");
    for (const CUstream stream : {rig.one, rig.fixed ? rig.one : rig.two}) {
        MUST(cuLaunchKernel(reset, 1, 1, 1, kThreads, 1, 1, 0, stream, nullptr, nullptr));
    }
}

const std::map<std::string, void (*)(Rig&)> kPrograms{{"halves", halves},
                                                      {"packed", packed},
                                                      {"loaded_twice", loaded_twice},
                                                      {"global", global},
                                                      {"no_arguments", no_arguments}};

} // namespace

int main(int count, char** arguments) {
    CUcontext context = nullptr;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    Rig rig{arguments[1], count > 3};
    kPrograms.at(arguments[2])(rig);
    MUST(cuStreamSynchronize(rig.one));
    MUST(cuStreamSynchronize(rig.two));
}
