// api.h on CUDA's driver API or, with ON_HIP, on HIP's modules. It needs no vendor's headers. The
// kernels come from the file `kernels` in the current folder.
#include <fstream>
#include <iterator>
#include <string>

#include "api.h"
#include "library.h"

namespace gpu {
namespace {

#ifdef ON_HIP
#define NAME(cuda, hip) "hip" #hip
constexpr bool kIsHip = true;
const Library driver({"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"},
                     "libamdhip64 could not be loaded; add ROCm's lib folder to LD_LIBRARY_PATH");
#else
#define NAME(cuda, hip) "cu" #cuda
constexpr bool kIsHip = false;
const Library driver({"libcuda.so.1"}, "libcuda.so.1 could not be loaded");
#endif
#define SAME(name) NAME(name, name)

constexpr std::size_t kBytes = kCount * sizeof(float);
constexpr unsigned kNonBlocking = 1, kDisableTiming = 2, kGlobalCapture = 0;

struct CopyAttributes {
    int source_order = 1; // In stream order.
    int location_hints[4] = {};
    unsigned flags = 0;
};

void* module;
void *fill, *add, *spin;

template <class... Arguments> void launch_kernel(void* kernel, Stream stream, Arguments... values) {
    void* arguments[] = {&values...};
    driver.call(NAME(LaunchKernel, ModuleLaunchKernel), kernel, 1, 1, 1, kThreads, 1, 1, 0, stream,
                arguments, static_cast<void**>(nullptr));
}

} // namespace

bool is_hip() {
    return kIsHip;
}

void start() {
    driver.call(SAME(Init), 0);
    if (!is_hip()) {
        driver.call("cuCtxSetCurrent", driver.make("cuDevicePrimaryCtxRetain", 0));
    }
    std::ifstream file("kernels", std::ios::binary);
    static const std::string image(std::istreambuf_iterator<char>(file), {});
    module = driver.make(SAME(ModuleLoadData), image.c_str());
    fill = driver.make(SAME(ModuleGetFunction), module, "_Z4fillPff");
    add = driver.make(SAME(ModuleGetFunction), module, "_Z3addPKfPff");
    spin = driver.make(SAME(ModuleGetFunction), module, "_Z4spinPfj");
}

float* device_memory() {
    return driver.make<float*>(NAME(MemAlloc_v2, Malloc), kBytes);
}

float* pinned_memory() {
    return driver.make<float*>(NAME(MemHostAlloc, HostMalloc), kBytes, 0);
}

void free_device_memory(float* memory) {
    driver.call(NAME(MemFree_v2, Free), memory);
}

Stream new_stream() {
    return driver.make(NAME(StreamCreate, StreamCreateWithFlags), kNonBlocking);
}

Event new_event() {
    return driver.make(NAME(EventCreate, EventCreateWithFlags), kDisableTiming);
}

void record(Event event, Stream stream) {
    driver.call(SAME(EventRecord), event, stream);
}

void follow(Stream stream, Event event) {
    driver.call(SAME(StreamWaitEvent), stream, event, 0);
}

void wait_for(Stream stream) {
    driver.call(SAME(StreamSynchronize), stream);
}

void wait_for_device() {
    driver.call(NAME(CtxSynchronize, DeviceSynchronize));
}

void begin_capture(Stream stream) {
    driver.call(NAME(StreamBeginCapture_v2, StreamBeginCapture), stream, kGlobalCapture);
}

Executable end_capture(Stream stream) {
    void* graph = nullptr;
    driver.call(SAME(StreamEndCapture), stream, &graph);
    return driver.make(SAME(GraphInstantiateWithFlags), graph, 0ULL);
}

void launch(Executable executable, Stream stream) {
    driver.call(SAME(GraphLaunch), executable, stream);
}

void copy(float* to, const float* from, Stream stream, std::size_t count) {
    constexpr int kInferredDirection = 4;
    if (is_hip()) {
        driver.call("hipMemcpyAsync", to, from, count * sizeof(float), kInferredDirection, stream);
    } else {
        driver.call("cuMemcpyAsync", to, from, count * sizeof(float), stream);
    }
}

void copy_as_batch(float* to, const float* from, Stream stream) {
    if (!driver.has(SAME(MemcpyBatchAsync))) {
        skip("batch copies need a driver for CUDA 12.8, or ROCm 7.1");
    }
    constexpr std::size_t kOne = 1;
    std::size_t size = kSmallCount * sizeof(float), first = 0, failed = 0;
    CopyAttributes how;
    // ROCm 7.1 takes no attributes.
    driver.call(SAME(MemcpyBatchAsync), &to, &from, &size, kOne, is_hip() ? nullptr : &how, &first,
                is_hip() ? 0 : kOne, &failed, stream);
}

void copy_to_table(const float* from, Stream stream) {
    copy(table_address(), from, stream, kSmallCount);
}

float* table_address() {
    std::size_t size = 0;
    return driver.make<float*>(NAME(ModuleGetGlobal_v2, ModuleGetGlobal), &size, module, "table");
}

void launch_fill(float* out, float value, Stream stream) {
    launch_kernel(fill, stream, out, value);
}

void launch_add(const float* in, float* out, float amount, Stream stream) {
    launch_kernel(add, stream, in, out, amount);
}

void launch_spin(float* out, unsigned rounds, Stream stream) {
    launch_kernel(spin, stream, out, rounds);
}

} // namespace gpu
