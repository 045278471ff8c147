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
#define REGISTER_VARIABLE __hipRegisterVar
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
using Properties = cudaDeviceProp;
constexpr auto kIntegrated = cudaDevAttrIntegrated;
#define allocate_pinned(pointer, size) cudaHostAlloc(pointer, size, 0)
#define REGISTER_VARIABLE __cudaRegisterVar
#endif

extern "C" void REGISTER_VARIABLE(void**, void*, const char*, const char*, int, size_t, int, int);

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

void symbols() {
    static char variables[2][8];
    const void *first = variables[0], *second = variables[1];
    for (char* variable : variables) {
        REGISTER_VARIABLE(nullptr, variable, "name", "name", 0, sizeof(variables[0]), 0, 0);
    }
    const Stream stream = new_stream();
    char *result = pinned(0), last = 0;
    void *address = nullptr, *elsewhere = nullptr;
    size_t size = 0;
    OK(GPU(MemcpyToSymbol)(first, "abcdefgh", 8, 0, GPU(MemcpyHostToDevice)));
    OK(GPU(GetSymbolAddress)(&address, first));
    OK(GPU(MemcpyToSymbolAsync)(second, address, 2, 6, GPU(MemcpyDeviceToDevice), stream));
    OK(GPU(MemcpyFromSymbolAsync)(result, second, 2, 6, kAny, stream));
    OK(GPU(StreamSynchronize)(stream));
    OK(GPU(MemcpyFromSymbol)(&last, first, 1, 7, GPU(MemcpyDeviceToHost)));
    OK(GPU(GetSymbolSize)(&size, first));
    EXPECT(result == std::string("ab") && last == 'h' && size == 8);

    GPU(MemcpyKind) outwards = GPU(MemcpyDeviceToHost);
    FAILS(GPU(MemcpyToSymbol)(first, result, 1, 0, outwards), ErrorInvalidMemcpyDirection);
    FAILS(GPU(MemcpyToSymbol)(first, result, 2, 7, kAny), ErrorInvalidValue);
    FAILS(GPU(GetSymbolSize)(&size, static_cast<const void*>(&size)), ErrorInvalidSymbol);
    FAILS(GPU(Free)(address), ErrorInvalidValue);
    OK(GPU(SetDevice)(1));
    OK(GPU(GetSymbolAddress)(&elsewhere, first));
    EXPECT(elsewhere != address);
    OK(GPU(SetDevice)(0));
}

// Prints whether these are complete: a blocking memset and a blocking copy of managed memory, and
// the legacy stream's work after a wait for a blocking stream.
void completion() {
    const Stream blocking = new_stream(GPU(StreamDefault));
    char *device = on_device(), *result = pinned(0);
    void* memory = nullptr;
    OK(GPU(MallocManaged)(&memory, kSize, GPU(MemAttachGlobal)));
    const char* managed = static_cast<char*>(memory);
    OK(GPU(Memset)(memory, 1, kSize));
    std::printf("%d ", *managed == 1);
    OK(GPU(Memset)(device, 2, kSize));
    OK(GPU(Memcpy)(memory, device, kSize, kAny));
    std::printf("%d ", *managed == 2);
    OK(GPU(MemcpyAsync)(result, device, kSize, kAny, nullptr));
    OK(GPU(StreamSynchronize)(blocking));
    std::printf("%d\n", *result == 2);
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
#if CUDART_VERSION >= 13000
#define FAILED_INDEX
#else
size_t failed_index = 0;
#define FAILED_INDEX &failed_index,
#endif

// Prints what each copy took from a pageable source that is overwritten after the call.
void batches() {
    const Stream stream = new_stream();
    char* device = on_device();
    char letters[] = "abcdefghijklmnop";
    void* to[] = {device, device + 1, device + 2, device + 3};
    void* from[] = {letters, letters + 1, letters + 2, letters + 3};
    size_t sizes[] = {1, 1, 1, 1}, starts[] = {0, 2, 3};
    cudaMemcpyAttributes attributes[3]{};
    const auto submit = [&](Stream where) {
        return cudaMemcpyBatchAsync(to, from, sizes, 4, attributes, starts, 3, FAILED_INDEX where);
    };
    attributes[0].srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    attributes[1].srcAccessOrder = cudaMemcpySrcAccessOrderDuringApiCall;
    FAILS(submit(stream), ErrorInvalidValue);
#if CUDART_VERSION < 13000
    EXPECT(failed_index == 3);
#endif
    OK(cudaStreamQuery(stream));
    attributes[2].srcAccessOrder = cudaMemcpySrcAccessOrderAny;
    FAILS(submit(cudaStreamLegacy), ErrorInvalidValue);
    OK(submit(stream));

    cudaMemcpy3DBatchOp volumes[2]{};
    for (cudaMemcpy3DBatchOp& volume : volumes) {
        volume.src.type = volume.dst.type = cudaMemcpyOperandTypePointer;
        volume.src.op.ptr = {letters + 5, 3, 2, {}};
        volume.extent = {1, 2, 2};
    }
    volumes[0].dst.op.ptr.ptr = device + 4;
    volumes[0].srcAccessOrder = cudaMemcpySrcAccessOrderDuringApiCall;
    volumes[1].dst.op.ptr.ptr = device + 8;
    volumes[1].srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    OK(cudaMemcpy3DBatchAsync(2, volumes, FAILED_INDEX 0, stream));

    std::strcpy(letters, "ABCDEFGHIJKLMNOP");
    OK(cudaStreamSynchronize(stream));
    std::puts(fetch(device, 12).c_str());
}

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
    OK(cudaMemcpyBatchAsync(&first, &input, &size, 1, &attributes, &index, 1, FAILED_INDEX before));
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
        {"shapes", shapes},         {"memory", memory},
        {"order", order},           {"symbols", symbols},
        {"completion", completion}, {"graphs", graphs},
        {"errors", errors},         {"lateness", lateness},
        {"devices", devices},       {"unsupported", unsupported},
#ifndef __HIP_PLATFORM_AMD__
        {"batches", batches},       {"external_events", external_events},
#endif
    };
    for (int index = 1; index < count; ++index) {
        checks.at(arguments[index])();
    }
}
