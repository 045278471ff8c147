// api.h on the runtime API of CUDA or HIP.
#include "api.h"
#include "kernels.h"

#ifdef __HIP__
#define GPU(name) hip##name
constexpr bool kIsHip = true;
#else
#define GPU(name) cuda##name
constexpr bool kIsHip = false;
#endif
#define CALL(name, ...) must(GPU(name)(__VA_ARGS__), #name)

namespace gpu {
namespace {

constexpr std::size_t kBytes = kCount * sizeof(float);

GPU(Stream_t) typed(Stream stream) {
    return static_cast<GPU(Stream_t)>(stream);
}

} // namespace

bool is_hip() {
    return kIsHip;
}

void start() {
    CALL(SetDevice, 0);
}

float* device_memory() {
    void* memory = nullptr;
    CALL(Malloc, &memory, kBytes);
    return static_cast<float*>(memory);
}

float* pinned_memory() {
    void* memory = nullptr;
#ifdef __HIP__
    CALL(HostMalloc, &memory, kBytes, 0);
#else
    CALL(MallocHost, &memory, kBytes);
#endif
    return static_cast<float*>(memory);
}

void free_device_memory(float* memory) {
    CALL(Free, memory);
}

Stream new_stream() {
    GPU(Stream_t) stream = nullptr;
    CALL(StreamCreateWithFlags, &stream, GPU(StreamNonBlocking));
    return stream;
}

Event new_event() {
    GPU(Event_t) event = nullptr;
    CALL(EventCreateWithFlags, &event, GPU(EventDisableTiming));
    return event;
}

void record(Event event, Stream stream) {
    CALL(EventRecord, static_cast<GPU(Event_t)>(event), typed(stream));
}

void follow(Stream stream, Event event) {
    CALL(StreamWaitEvent, typed(stream), static_cast<GPU(Event_t)>(event), 0);
}

void wait_for(Stream stream) {
    CALL(StreamSynchronize, typed(stream));
}

void wait_for_device() {
    must(GPU(DeviceSynchronize)(), "DeviceSynchronize");
    must(GPU(GetLastError)(), "GetLastError"); // Of a launch, or of a call that the recorder made.
}

void begin_capture(Stream stream) {
    CALL(StreamBeginCapture, typed(stream), GPU(StreamCaptureModeGlobal));
}

Executable end_capture(Stream stream) {
    GPU(Graph_t) graph = nullptr;
    GPU(GraphExec_t) executable = nullptr;
    CALL(StreamEndCapture, typed(stream), &graph);
    CALL(GraphInstantiateWithFlags, &executable, graph, 0);
    return executable;
}

void launch(Executable executable, Stream stream) {
    CALL(GraphLaunch, static_cast<GPU(GraphExec_t)>(executable), typed(stream));
}

void copy(float* to, const float* from, Stream stream, std::size_t count) {
    CALL(MemcpyAsync, to, from, count * sizeof(float), GPU(MemcpyDefault), typed(stream));
}

#if CUDART_VERSION >= 12080
void copy_as_batch(float* to, const float* from, Stream stream) {
    void* targets[] = {to};
    void* sources[] = {const_cast<float*>(from)};
    std::size_t size = kSmallCount * sizeof(float), first = 0;
    cudaMemcpyAttributes how{};
    how.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
#if CUDART_VERSION >= 13000
    const auto status =
        cudaMemcpyBatchAsync(targets, sources, &size, 1, &how, &first, 1, typed(stream));
#else
    std::size_t failed = 0;
    const auto status =
        cudaMemcpyBatchAsync(targets, sources, &size, 1, &how, &first, 1, &failed, typed(stream));
#endif
    if (status == cudaErrorCallRequiresNewerDriver) {
        skip("batch copies need a driver for CUDA 12.8");
    }
    must(status, "MemcpyBatchAsync");
}
#else
void copy_as_batch(float*, const float*, Stream) {
    skip(kIsHip ? "the step driver-api has this pair" : "batch copies need CUDA 12.8 or newer");
}
#endif

void copy_to_table(const float* from, Stream stream) {
    CALL(MemcpyToSymbolAsync, table, from, sizeof table, 0, GPU(MemcpyHostToDevice), typed(stream));
}

float* table_address() {
    void* address = nullptr;
    CALL(GetSymbolAddress, &address, table);
    return static_cast<float*>(address);
}

void launch_fill(float* out, float value, Stream stream) {
    fill<<<1, kThreads, 0, typed(stream)>>>(out, value);
}

void launch_add(const float* in, float* out, float amount, Stream stream) {
    add<<<1, kThreads, 0, typed(stream)>>>(in, out, amount);
}

void launch_spin(float* out, unsigned rounds, Stream stream) {
    spin<<<1, kThreads, 0, typed(stream)>>>(out, rounds);
}

} // namespace gpu
