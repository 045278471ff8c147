// Checks the stand-in's CUDA driver, through the real headers. Usage: standin_driver CHECK...
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT(static_cast<int>(call) == 0)
#define FAILS(call, error) EXPECT((call) == CUDA_ERROR_##error)

namespace {

constexpr size_t kSize = 64;

void expect(bool holds, const char* text, int line) {
    if (!holds) {
        std::fprintf(stderr, "line %d: %s\n", line, text);
        std::exit(1);
    }
}

CUcontext use_device(int device) {
    CUcontext context = nullptr;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUcontext current() {
    CUcontext context = nullptr;
    OK(cuCtxGetCurrent(&context));
    return context;
}

CUdeviceptr on_device() {
    CUdeviceptr base = 0;
    OK(cuMemAlloc(&base, kSize));
    OK(cuMemsetD8(base, '.', kSize));
    OK(cuCtxSynchronize());
    return base;
}

char* pinned() {
    void* base = nullptr;
    OK(cuMemHostAlloc(&base, kSize, CU_MEMHOSTALLOC_DEVICEMAP));
    return static_cast<char*>(base);
}

CUstream new_stream() {
    CUstream stream = nullptr;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

std::string fetch(CUdeviceptr device, size_t size) {
    std::string bytes(size, '?');
    OK(cuMemcpyDtoH(bytes.data(), device, size));
    return bytes;
}

void contexts() {
    CUdeviceptr memory = 0;
    CUcontext created = nullptr, popped = nullptr;
    int device = -1;
    FAILS(cuDeviceGetCount(&device), NOT_INITIALIZED);
    OK(cuInit(0));
    EXPECT(current() == nullptr);
    FAILS(cuMemAlloc(&memory, kSize), INVALID_CONTEXT);
    FAILS(cuStreamSynchronize(nullptr), INVALID_CONTEXT);

    const CUcontext primary = use_device(0);
#if CUDA_VERSION >= 13000
    OK(cuCtxCreate(&created, nullptr, 0, 1));
#else
    OK(cuCtxCreate(&created, 0, 1));
#endif
    OK(cuCtxGetDevice(&device));
    EXPECT(current() == created && device == 1);
    std::thread([] { EXPECT(current() == nullptr); }).join();
    OK(cuCtxPopCurrent(&popped));
    OK(cuCtxGetDevice(&device));
    EXPECT(popped == created && current() == primary && device == 0);
    OK(cuCtxPushCurrent(created));
    OK(cuCtxDestroy(created));
    EXPECT(current() == primary);
    OK(cuCtxSetCurrent(created));
    FAILS(cuMemAlloc(&memory, kSize), CONTEXT_IS_DESTROYED);
    OK(cuCtxSetCurrent(nullptr));
    FAILS(cuCtxPopCurrent(&popped), INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRelease(0));
    FAILS(cuDevicePrimaryCtxRelease(0), INVALID_CONTEXT);
}

void shared_with_runtime() {
    int device = -1;
    OK(cudaSetDevice(1));
    const CUcontext chosen = current();
    EXPECT(chosen == use_device(1));
    use_device(0);
    OK(cudaGetDevice(&device));
    EXPECT(device == 0);

    char* host = pinned();
    const CUstream stream = new_stream();
    OK(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(host), 'x', kSize, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT(host[0] == 'x');
    OK(cudaFreeHost(host));
    FAILS(cuMemFreeHost(host), INVALID_VALUE);
    OK(cudaGetLastError());
}

void memsets() {
    use_device(0);
    const CUdeviceptr device = on_device();
    OK(cuMemsetD32(device, 0x64636261, 2));
    OK(cuMemsetD16Async(device + 2, 0x7978, 2, nullptr));
    EXPECT(fetch(device, 9) == "abxyxycd.");
    OK(cuMemsetD2D16(device + 8, 4, 0x3231, 1, 2));
    OK(cuMemsetD2D8Async(device + 11, 4, '#', 1, 2, nullptr));
    EXPECT(fetch(device + 8, 9) == "12.#12.#.");
    FAILS(cuMemsetD32(device + 1, 0, 1), INVALID_VALUE);
    FAILS(cuMemsetD32(device, 0, kSize), INVALID_VALUE);
}

void copies() {
    const CUcontext far = use_device(1);
    const CUdeviceptr peer = on_device();
    const CUcontext near = use_device(0);
    const CUdeviceptr device = on_device();
    const char letters[] = "abcdefghijklmnop";

    CUDA_MEMCPY2D plane{};
    plane.srcMemoryType = CU_MEMORYTYPE_HOST, plane.srcHost = letters, plane.srcPitch = 3;
    plane.dstMemoryType = CU_MEMORYTYPE_DEVICE, plane.dstDevice = device, plane.dstPitch = 4;
    plane.srcY = plane.dstXInBytes = 1, plane.WidthInBytes = plane.Height = 2;
    OK(cuMemcpy2D(&plane));
    EXPECT(fetch(device, 8) == ".de..gh.");
    plane.WidthInBytes = 4;
    FAILS(cuMemcpy2DAsync(&plane, nullptr), INVALID_VALUE);

    CUDA_MEMCPY3D block{};
    block.srcMemoryType = CU_MEMORYTYPE_HOST, block.srcHost = letters;
    block.dstMemoryType = CU_MEMORYTYPE_UNIFIED, block.dstDevice = device;
    block.srcPitch = 4, block.srcHeight = block.dstPitch = block.WidthInBytes = block.Depth = 2;
    block.srcXInBytes = block.srcY = block.dstHeight = block.Height = 1;
    OK(cuMemcpy3DAsync(&block, nullptr));
    OK(cuMemcpyDtoD(device + 4, device, 2));
    OK(cuMemcpy(device + 6, reinterpret_cast<CUdeviceptr>(letters), 1));
    OK(cuMemcpyHtoD(device + 7, letters + 1, 1));
    OK(cuMemcpyPeer(peer, far, device, near, kSize));
    EXPECT(fetch(peer, 9) == "fgnofgab.");
}

void pointers() {
    use_device(1);
    const CUdeviceptr device = on_device();
    CUdeviceptr base = 0;
    size_t size = 0;
    OK(cuMemGetAddressRange(&base, &size, device + 5));
    EXPECT(base == device && size == kSize);

    int type = -1, ordinal = -1;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void* answers[] = {&type, &ordinal};
    OK(cuPointerGetAttributes(2, asked, answers, device));
    EXPECT(type == CU_MEMORYTYPE_DEVICE && ordinal == 1);
    OK(cuPointerGetAttribute(&type, asked[0], reinterpret_cast<CUdeviceptr>(pinned())));
    EXPECT(type == CU_MEMORYTYPE_HOST);
    const auto pageable = reinterpret_cast<CUdeviceptr>(&size);
    FAILS(cuPointerGetAttribute(&type, asked[0], pageable), INVALID_VALUE);
    OK(cuPointerGetAttributes(2, asked, answers, pageable));
    EXPECT(type == 0);

    const unsigned yes = 1;
    OK(cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device));
    OK(cuMemsetD8(device, 0, kSize));
    OK(cuStreamQuery(nullptr));
}

void graphs() {
    use_device(0);
    const CUstream stream = new_stream(), branch = new_stream();
    char *source = pinned(), *result = pinned();
    const CUdeviceptr device = on_device();
    CUevent event = nullptr;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemcpyHtoDAsync(device, source, kSize, stream));
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(branch, event, 0));
    OK(cuMemcpyDtoHAsync(result, device, kSize, branch));
    OK(cuLaunchHostFunc(branch, [](void* data) { ++*static_cast<char*>(data); }, result));
    OK(cuEventRecord(event, branch));
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    CUgraphExecUpdateResultInfo report;
    OK(cuGraphExecUpdate(executable, graph, &report));
    for (const char letter : {'a', 'k'}) {
        source[0] = letter;
        OK(cuGraphLaunch(executable, stream));
        OK(cuStreamSynchronize(stream));
        EXPECT(result[0] == letter + 1);
    }
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));
}

// Under the late schedule, a launch shows in that its stream is busy.
void expect_launched(CUstream stream) {
    FAILS(cuStreamQuery(stream), NOT_READY);
    OK(cuStreamSynchronize(stream));
}

void kernels() {
    use_device(0);
    const CUstream stream = new_stream();
    CUmodule module = nullptr;
    CUfunction function = nullptr, again = nullptr;
    FAILS(cuModuleLoad(&module, "/no/such.cubin"), FILE_NOT_FOUND);
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&function, module, "scale"));
    OK(cuModuleGetFunction(&again, module, "scale"));
    EXPECT(function == again);
    OK(cuLaunchKernel(function, 2, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr));
    expect_launched(stream);
    OK(cuLaunchCooperativeKernel(function, 2, 1, 1, 32, 1, 1, 0, stream, nullptr));
    expect_launched(stream);
    FAILS(cuLaunchKernel(function, 1, 1, 1, 64, 64, 1, 0, stream, nullptr, nullptr), INVALID_VALUE);
    OK(cuModuleUnload(module));
    FAILS(cuModuleGetFunction(&function, module, "scale"), INVALID_HANDLE);

    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    OK(cuLibraryLoadData(&library, "any image", nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "scale"));
    OK(cuKernelGetFunction(&function, kernel));
    const CUlaunchConfig how{2, 1, 1, 32, 1, 1, 0, stream, nullptr, 0};
    OK(cuLaunchKernelEx(&how, function, nullptr, nullptr));
    expect_launched(stream);
}

void globals() {
    use_device(1);
    CUmodule module = nullptr;
    CUlibrary library = nullptr;
    CUdeviceptr table = 0, again = 0, other = 0;
    size_t size = 0;
    int type = -1;
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuLibraryLoadData(&library, "any image", nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuModuleGetGlobal(&table, &size, module, "table"));
    OK(cuModuleGetGlobal(&again, nullptr, module, "table"));
    OK(cuLibraryGetGlobal(&other, nullptr, library, "table"));
    EXPECT(again == table && other != table);
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, table + size - 1));
    EXPECT(type == CU_MEMORYTYPE_DEVICE);
    OK(cuMemcpyHtoD(other, "ab", 2));
    EXPECT(fetch(other, 2) == "ab");
    OK(cuModuleUnload(module));
    FAILS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, table), INVALID_VALUE);
}

#if CUDA_VERSION >= 13000
#define FAILED_INDEX
#else
#define FAILED_INDEX nullptr,
#endif

void batches() {
    use_device(0);
    const CUstream stream = new_stream();
    CUdeviceptr device = on_device(), letters = reinterpret_cast<CUdeviceptr>("abcdefgh");
    CUmemcpyAttributes attributes{};
    attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    size_t size = 2, first = 0;
    OK(cuMemcpyBatchAsync(&device, &letters, &size, 1, &attributes, &first, 1,
                          FAILED_INDEX stream));

    CUDA_MEMCPY3D_BATCH_OP volume{};
    volume.src.type = volume.dst.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
    volume.src.op.ptr = {letters + 2, 3, 0, {}};
    volume.dst.op.ptr.ptr = device + 2;
    volume.extent = {1, 2, 1};
    volume.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
    OK(cuMemcpy3DBatchAsync(1, &volume, FAILED_INDEX 0, stream));
    expect_launched(stream);
    EXPECT(fetch(device, 5) == "abcf.");
}

void errors() {
    const char* name = nullptr;
    OK(cuGetErrorName(CUDA_ERROR_INVALID_CONTEXT, &name));
    EXPECT(name == std::string("CUDA_ERROR_INVALID_CONTEXT"));
    OK(cuGetErrorName(CUDA_SUCCESS, &name));
    EXPECT(name == std::string("CUDA_SUCCESS"));
}

void* look_up(const char* name, int version, cuuint64_t flags = 0) {
    void* function = nullptr;
    OK(cuGetProcAddress(name, &function, version, flags, nullptr));
    return function;
}

bool is_own(void* function, const std::string& symbol) {
    Dl_info place{};
    return dladdr(function, &place) != 0 && std::strstr(place.dli_fname, "standin") != nullptr &&
           place.dli_sname == symbol;
}

// The recorder would put its hooks in place of these answers.
void entry_points() {
    constexpr auto kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    EXPECT(is_own(look_up("cuMemcpyHtoDAsync", 3020), "cuMemcpyHtoDAsync_v2"));
    EXPECT(is_own(look_up("cuMemcpyHtoDAsync", 7000, kPerThread), "cuMemcpyHtoDAsync_v2_ptsz"));
    EXPECT(is_own(look_up("cuMemsetD8", 13000, kPerThread), "cuMemsetD8_v2_ptds"));
    EXPECT(is_own(look_up("cuModuleGetGlobal", 12000), "cuModuleGetGlobal_v2"));
    EXPECT(is_own(look_up("cuMemcpy3DBatchAsync", 13000), "cuMemcpy3DBatchAsync_v2"));
    EXPECT(is_own(look_up("cuInit", 13000, kPerThread), "cuInit"));
    EXPECT(is_own(look_up("cuCtxCreate", 12000), "cuCtxCreate_v3"));
    EXPECT(is_own(look_up("cuCtxSynchronize", 12090), "cuCtxSynchronize"));
    EXPECT(is_own(look_up("cuCtxSynchronize", 13000), "cuCtxSynchronize_v2"));

    void* function = &function;
    CUdriverProcAddressQueryResult found;
    OK(cuGetProcAddress("malloc", &function, 12000, 0, &found));
    EXPECT(function == nullptr && found == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    OK(cudaGetDriverEntryPointByVersion("cuMemAlloc", &function, 12000, 0, nullptr));
    EXPECT(is_own(function, "cuMemAlloc_v2"));
}

void unsupported() {
    void* function = look_up("cuIpcGetMemHandle", 12000);
    std::puts("looked up");
    std::fflush(stdout);
    reinterpret_cast<void (*)()>(function)();
}

} // namespace

int main(int count, char** arguments) {
#define CHECK(name)                                                                                \
    {                                                                                              \
        #name, name                                                                                \
    }
    const std::map<std::string, void (*)()> checks{CHECK(contexts),     CHECK(shared_with_runtime),
                                                   CHECK(memsets),      CHECK(copies),
                                                   CHECK(pointers),     CHECK(graphs),
                                                   CHECK(kernels),      CHECK(errors),
                                                   CHECK(globals),      CHECK(batches),
                                                   CHECK(entry_points), CHECK(unsupported)};
    for (int index = 1; index < count; ++index) {
        checks.at(arguments[index])();
    }
    std::puts("done");
}
