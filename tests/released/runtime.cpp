// runtime STEP...: runs those steps in order on the CUDA stand-in.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <string>

#include "../programs/bare_cuda.h"

extern "C" {
int cudaHostAlloc(void** memory, size_t size, unsigned flags);
int cudaGraphUpload(Executable executable, Stream stream);
int cuCtxCreate_v2(void** context, unsigned flags, int device);
}

namespace {

constexpr size_t kBytes = 256;
constexpr unsigned kWriteCombined = 4;

struct Rig {
    Stream stream = new_stream();
    char* device = device_memory(kBytes);
    char* staging = pinned_memory(kBytes);

    void upload(const void* from) {
        MUST(cudaMemcpyAsync(device, from, kBytes, kToDevice, stream));
    }
    void wait() { MUST(cudaStreamSynchronize(stream)); }
};

void ordered(Rig& rig) {
    rig.upload(rig.staging);
    rig.wait();
    ++*rig.staging;
}

void refill(Rig& rig) {
    rig.upload(rig.staging);
    ++*rig.staging;
    rig.wait();
}

void two_streams(Rig& rig) {
    rig.upload(rig.staging);
    MUST(cudaMemsetAsync(rig.device, 0, kBytes, new_stream()));
    MUST(cudaDeviceSynchronize());
}

void many(Rig& rig) {
    for (int round = 0; round < 12000; ++round) {
        ordered(rig);
    }
}

void write_combined(Rig& rig) {
    void* memory = nullptr;
    MUST(cudaHostAlloc(&memory, kBytes, kWriteCombined));
    rig.upload(memory);
    rig.wait();
}

void callback(Rig& rig) {
    MUST(cudaLaunchHostFunc(rig.stream, [](void*) {}, nullptr));
    ordered(rig);
}

void contexts(Rig&) {
    void* context = nullptr;
    MUST(cuCtxCreate_v2(&context, 0, 0));
    MUST(cuCtxCreate_v2(&context, 0, 0));
}

void unrecorded(Rig& rig) {
    using Prefetch = int (*)(void*, size_t, int, Stream);
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    reinterpret_cast<Prefetch>(dlsym(driver, "cuMemPrefetchAsync"))(rig.device, 1, 0, rig.stream);
}

// No recording takes this step. It makes the program import a function that has no hook.
void imported(Rig& rig) {
    MUST(cudaGraphUpload(nullptr, rig.stream));
}

void hang(Rig& rig) {
    MUST(cudaLaunchHostFunc(rig.stream, [](void*) { pause(); }, nullptr));
    alarm(1);
    rig.wait();
}

void await_input(Rig&) {
    std::getchar();
}

#define STEP(name) {#name, name}
const std::map<std::string, void (*)(Rig&)> kSteps{
    STEP(ordered),        STEP(refill),      STEP(two_streams), STEP(many),
    STEP(write_combined), STEP(callback),    STEP(contexts),    STEP(unrecorded),
    STEP(hang),           STEP(await_input), STEP(imported),
};

} // namespace

int main(int count, char** arguments) {
    Rig rig;
    for (int index = 1; index < count; ++index) {
        kSteps.at(arguments[index])(rig);
    }
}
