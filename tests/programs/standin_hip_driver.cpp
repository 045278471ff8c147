// Prints what the HIP stand-in's driver-style calls do, through the real headers.
#include <dlfcn.h>

#include <cstdint>

#include "gpu.h"

namespace {

void print_symbol(const char* name, int version, std::uint64_t flags) {
    using LookUp = hipError_t(const char*, void**, int, std::uint64_t, int*);
    auto* look_up = reinterpret_cast<LookUp*>(dlsym(RTLD_DEFAULT, "hipGetProcAddress"));
    void* function = nullptr;
    Dl_info place{};
    MUST(look_up(name, &function, version, flags, nullptr));
    std::puts(dladdr(function, &place) != 0 ? place.dli_sname : "nowhere");
}

// A batch with no attributes, into a module's global. These headers are older than batches.
void print_batch(void* from) {
    using Batch =
        hipError_t(void**, void**, size_t*, size_t, void*, size_t*, size_t, size_t*, Stream);
    auto* copy_batch = reinterpret_cast<Batch*>(dlsym(RTLD_DEFAULT, "hipMemcpyBatchAsync"));
    hipModule_t module = nullptr;
    void* global = nullptr;
    size_t size = 2;
    char result[3] = {};
    MUST(hipModuleLoadData(&module, "any image"));
    MUST(hipModuleGetGlobal(&global, nullptr, module, "table"));
    MUST(copy_batch(&global, &from, &size, 1, nullptr, nullptr, 0, nullptr, kLegacy));
    MUST(hipMemcpyDtoH(result, global, size));
    std::puts(result);
}

} // namespace

int main() {
    char* device = device_memory();
    char result[5] = {};
    HIP_MEMCPY3D block{};
    block.srcMemoryType = hipMemoryTypeHost, block.srcHost = "abcdefghijklmnop";
    block.dstMemoryType = hipMemoryTypeDevice, block.dstDevice = device;
    block.srcPitch = 4, block.srcHeight = block.dstPitch = block.WidthInBytes = block.Depth = 2;
    block.srcXInBytes = block.srcY = block.dstHeight = block.Height = 1;
    MUST(hipDrvMemcpy3D(&block));
    MUST(hipMemcpyDtoH(result, device, 4));
    std::puts(result);
    print_batch(device);

    print_symbol("hipGetDeviceProperties", 500, 0);
    print_symbol("hipGetDeviceProperties", 600, 0);
    print_symbol("hipMemcpyAsync", 700, 2);
}
