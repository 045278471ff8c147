// Checks what a stand-in runtime does, through the real CUDA or HIP headers.
// Usage: standin_calls CHECK...
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
using Properties = hipDeviceProp_t;
constexpr auto kIntegrated = hipDeviceAttributeIntegrated;
#define allocate_pinned(pointer, size) hipHostMalloc(pointer, size, 0)
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
using Properties = cudaDeviceProp;
constexpr auto kIntegrated = cudaDevAttrIntegrated;
#define allocate_pinned(pointer, size) cudaHostAlloc(pointer, size, 0)
#endif

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == GPU(Success))
#define FAILS(call, error) EXPECT((call) == GPU(error))

namespace {

using Stream = GPU(Stream_t);
using Event = GPU(Event_t);
using Graph = GPU(Graph_t);
using Executable = GPU(GraphExec_t);

constexpr size_t kSize = 64;
constexpr auto kAny = GPU(MemcpyDefault);

void expect(bool holds, const char* text, int line) {
    if (!holds) {
        std::fprintf(stderr, "line %d: %s\n", line, text);
        std::exit(1);
    }
}

char* on_device() {
    void* base = nullptr;
    OK(GPU(Malloc)(&base, kSize));
    return static_cast<char*>(base);
}

char* pinned(char value) {
    void* base = nullptr;
    OK(allocate_pinned(&base, kSize));
    return static_cast<char*>(std::memset(base, value, kSize));
}

Stream new_stream(unsigned flags = GPU(StreamNonBlocking)) {
    Stream stream = nullptr;
    OK(GPU(StreamCreateWithFlags)(&stream, flags));
    return stream;
}

Event recorded_on(Stream stream) {
    Event event = nullptr;
    OK(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
    OK(GPU(EventRecord)(event, stream));
    return event;
}

std::string fetch(const char* device, size_t size) {
    std::string bytes(size, '?');
    OK(GPU(Memcpy)(bytes.data(), device, size, GPU(MemcpyDeviceToHost)));
    return bytes;
}

void shapes() {
    char* device = on_device();
    char letters[] = "abcdefghijklmnop";
    OK(GPU(Memset)(device, '.', kSize));
    OK(GPU(Memcpy2D)(device, 4, letters, 3, 2, 2, GPU(MemcpyHostToDevice)));
    OK(GPU(Memset2D)(device + 3, 4, '#', 1, 2));
    EXPECT(fetch(device, 9) == "ab.#de.#.");

    GPU(Memcpy3DParms) copy{};
    copy.srcPtr = {letters, 4, 4, 2};
    copy.srcPos = {1, 1, 0};
    copy.dstPtr = {device, 2, 2, 1};
    copy.extent = {2, 1, 2};
    copy.kind = kAny;
    OK(GPU(Memcpy3D)(&copy));
    EXPECT(fetch(device, 4) == "fgno");

    OK(GPU(SetDevice)(1));
    char* peer = on_device();
    OK(GPU(MemcpyPeer)(peer, 1, device, 0, kSize));
    EXPECT(fetch(peer, 4) == "fgno");
    OK(GPU(SetDevice)(0));
}

void memory() {
    const Stream stream = new_stream();
    std::vector<char> host(kSize);
    void *mapped = nullptr, *pooled = nullptr, *managed = nullptr, *reused = nullptr;
    OK(GPU(HostRegister)(host.data(), kSize, GPU(HostRegisterMapped)));
    OK(GPU(HostGetDevicePointer)(&mapped, host.data() + 1, 0));
    OK(GPU(MallocManaged)(&managed, kSize, GPU(MemAttachGlobal)));
    OK(GPU(MallocAsync)(&pooled, kSize, stream));
    *static_cast<char*>(managed) = 'm';
    OK(GPU(MemcpyAsync)(pooled, managed, 1, kAny, stream));
    OK(GPU(MemcpyAsync)(mapped, pooled, 1, GPU(MemcpyDeviceToDevice), stream));
    OK(GPU(FreeAsync)(pooled, stream));
    OK(GPU(MallocAsync)(&reused, kSize, stream));
    OK(GPU(StreamSynchronize)(stream));
    EXPECT(host[1] == 'm' && reused == pooled);
    OK(GPU(HostUnregister)(host.data()));
}

// Each step reads the one before, and only the stream rules put them in order.
void order() {
    const Stream blocking = new_stream(GPU(StreamDefault)), other = new_stream();
    char *first = on_device(), *second = on_device(), *result = pinned(0);
    std::string pageable = "x";
    OK(GPU(MemcpyAsync)(first, pageable.data(), 1, kAny, blocking));
    pageable = "y";
    OK(GPU(MemcpyAsync)(second, first, 1, kAny, nullptr));
    std::thread([&] {
        OK(GPU(MemcpyAsync)(second + 1, second, 1, kAny, GPU(StreamPerThread)));
        OK(GPU(StreamWaitEvent)(other, recorded_on(GPU(StreamPerThread)), 0));
    }).join();
    OK(GPU(MemcpyAsync)(result, second + 1, 1, kAny, other));
    const auto increment = [](void* byte) { ++*static_cast<char*>(byte); };
    const auto again = [](Stream, GPU(Error_t), void* byte) { ++*static_cast<char*>(byte); };
    OK(GPU(LaunchHostFunc)(other, increment, result));
    OK(GPU(StreamAddCallback)(other, again, result, 0));
    OK(GPU(StreamSynchronize)(other));
    EXPECT(*result == 'z');
}

Graph capture_round_trip(Stream stream, char* to, const char* from) {
    const Stream side = new_stream();
    char* device = on_device();
    Graph graph = nullptr;
    OK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
    OK(GPU(MemcpyAsync)(device, from, kSize, kAny, stream));
    OK(GPU(StreamWaitEvent)(side, recorded_on(stream), 0));
    OK(GPU(MemcpyAsync)(to, device, kSize, kAny, side));
    OK(GPU(StreamWaitEvent)(stream, recorded_on(side), 0));
    OK(GPU(StreamEndCapture)(stream, &graph));
    return graph;
}

bool update(Executable executable, Graph graph) {
#ifdef __HIP_PLATFORM_AMD__
    hipGraphNode_t node = nullptr;
    hipGraphExecUpdateResult result{};
    return hipGraphExecUpdate(executable, graph, &node, &result) == hipSuccess;
#else
    cudaGraphExecUpdateResultInfo result{};
    return cudaGraphExecUpdate(executable, graph, &result) == cudaSuccess;
#endif
}

void graphs() {
    const Stream stream = new_stream();
    char *input = pinned('a'), *output = pinned(0);
    Executable executable = nullptr;
    OK(GPU(GraphInstantiateWithFlags)(&executable, capture_round_trip(stream, output, input), 0));
    const auto replay = [&] {
        OK(GPU(GraphLaunch)(executable, stream));
        OK(GPU(StreamSynchronize)(stream));
        return *output;
    };
    OK(GPU(DeviceSynchronize)());
    EXPECT(*output == 0 && replay() == 'a');
    *input = 'b';
    EXPECT(replay() == 'b');
    EXPECT(update(executable, capture_round_trip(stream, output, pinned('c'))));
    EXPECT(replay() == 'c');

    Graph empty = nullptr;
    OK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
    OK(GPU(StreamEndCapture)(stream, &empty));
    EXPECT(!update(executable, empty) && replay() == 'c');
}

#ifndef __HIP_PLATFORM_AMD__
// A batch feeds a graph, and the graph feeds a copy, each through an external event.
void external_events() {
    const Stream before = new_stream(), stream = new_stream(), after = new_stream();
    const Event filled = recorded_on(before), copied = recorded_on(after);
    void *first = on_device(), *second = on_device(), *input = pinned('e');
    char* output = pinned(0);
    Graph graph = nullptr;
    Executable executable = nullptr;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    OK(cudaStreamWaitEvent(stream, filled, cudaEventWaitExternal));
    OK(cudaMemcpyAsync(second, first, 1, kAny, stream));
    OK(cudaEventRecordWithFlags(copied, stream, cudaEventRecordExternal));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));

    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    size_t size = 1, index = 0;
#if CUDART_VERSION >= 13000
    OK(cudaMemcpyBatchAsync(&first, &input, &size, 1, &attributes, &index, 1, before));
#else
    size_t failed = 0;
    OK(cudaMemcpyBatchAsync(&first, &input, &size, 1, &attributes, &index, 1, &failed, before));
#endif
    OK(cudaEventRecord(filled, before));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamWaitEvent(after, copied, 0));
    OK(cudaMemcpyAsync(output, second, 1, kAny, after));
    OK(cudaStreamSynchronize(after));
    EXPECT(*output == 'e');
}
#endif

void errors() {
    const Stream stream = new_stream(), side = new_stream(), gone = new_stream();
    char *device = on_device(), *host = pinned(0);
    OK(GPU(StreamDestroy)(gone));
    EXPECT(GPU(StreamSynchronize)(gone) == 400);
    FAILS(GPU(SetDevice)(2), ErrorInvalidDevice);
    FAILS(GPU(Free)(device + 1), ErrorInvalidValue);
    FAILS(GPU(Memcpy)(device, host, kSize + 1, kAny), ErrorInvalidValue);
    FAILS(GPU(GetLastError)(), ErrorInvalidValue);
    OK(GPU(GetLastError)());

    Graph graph = nullptr;
    OK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
    FAILS(GPU(StreamSynchronize)(stream), ErrorStreamCaptureUnsupported);
    FAILS(GPU(StreamEndCapture)(stream, &graph), ErrorStreamCaptureInvalidated);
    OK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
    OK(GPU(StreamWaitEvent)(side, recorded_on(stream), 0));
    OK(GPU(MemsetAsync)(device, 0, kSize, side));
    FAILS(GPU(StreamEndCapture)(stream, &graph), ErrorStreamCaptureUnjoined);
}

// Prints the refused queries, and the byte that an upload took from a source overwritten too soon.
void lateness() {
    const Stream stream = new_stream();
    char *device = on_device(), *source = pinned('a');
    OK(GPU(MemcpyAsync)(device, source, 1, kAny, stream));
    *source = 'b';
    int refused = 0;
    while (GPU(StreamQuery)(stream) == GPU(ErrorNotReady)) {
        ++refused;
    }
    std::printf("%d %s\n", refused, fetch(device, 1).c_str());
}

// Prints the number of devices, and whether the last one is integrated.
void devices() {
    int count = 0, integrated = -1;
    Properties properties;
    OK(GPU(GetDeviceCount)(&count));
    OK(GPU(GetDeviceProperties)(&properties, count - 1));
    OK(GPU(DeviceGetAttribute)(&integrated, kIntegrated, count - 1));
    EXPECT(properties.integrated == integrated && properties.pciBusID == count);
    EXPECT(properties.totalGlobalMem == size_t{64} << 30 && properties.warpSize == 32);
    EXPECT(properties.multiProcessorCount == 32 && properties.cooperativeLaunch == 1);
    EXPECT(properties.sharedMemPerBlockOptin == 96 << 10 && properties.maxGridSize[2] == 65535);
    std::printf("%d %d\n", count, integrated);
}

void unsupported() {
    GPU(IpcMemHandle_t) handle;
    OK(GPU(IpcGetMemHandle)(&handle, on_device()));
}

} // namespace

int main(int count, char** arguments) {
    const std::map<std::string, void (*)()> checks = {
        {"shapes", shapes},
        {"memory", memory},
        {"order", order},
        {"graphs", graphs},
        {"errors", errors},
        {"lateness", lateness},
        {"devices", devices},
        {"unsupported", unsupported},
#ifndef __HIP_PLATFORM_AMD__
        {"external_events", external_events},
#endif
    };
    for (int index = 1; index < count; ++index) {
        checks.at(arguments[index])();
    }
}
