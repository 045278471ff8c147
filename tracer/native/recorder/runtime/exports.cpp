// The one description of the CUDA and HIP APIs: which hook each function gets.
//
// These symbols are unversioned, so they win over every version of the real ones.
#include "recorder/runtime/hooks.h"

namespace hazard::runtime {
namespace {

// "Shared object symbol not found", in both runtimes.
constexpr int kNoSuchFunction = 302;

// A stream follows two dim3 arguments here, each of which takes two words.
constexpr std::size_t kKernelStream = 7;
constexpr std::size_t kModuleKernelStream = 8;
constexpr std::size_t kMatmulStream = 15;

thread_local bool inside_runtime = false;

// What a runtime or a library on it calls from within is how it does the work, not more work.
class RuntimeScope {
  public:
    RuntimeScope() { inside_runtime = true; }
    ~RuntimeScope() { inside_runtime = false; }
};

// One copy serves every function, so that little code needs to stay in the cache.
[[gnu::noinline]] int dispatch(HiddenFunction& hidden, const RuntimeFunction& function,
                               const void* caller, RuntimeCall::Words&& arguments,
                               void (*hook)(RuntimeCall&)) {
    const AnyFunction original = hidden.resolve(caller);
    if (original == nullptr) {
        return kNoSuchFunction;
    }
    RuntimeCall call(function, reinterpret_cast<RuntimeCall::Target>(to_word(original)), arguments);
    if (inside_runtime || !is_recording()) {
        call.forward();
    } else {
        const guards::Pause pause;
        const RuntimeScope scope;
        hook(call);
    }
    if (!inside_runtime) {
        insert_due_waits();
    }
    return call.status();
}

} // namespace

#define HOOK(symbol, layer, per_thread, action)                                                    \
    HAZARD_EXPORT int symbol(HAZARD_RUNTIME_PARAMETERS) {                                          \
        static HiddenFunction hidden(#symbol);                                                     \
        static constexpr RuntimeFunction function{#symbol, Layer::layer, per_thread};              \
        return dispatch(hidden, function, __builtin_return_address(0), HAZARD_RUNTIME_ARGUMENTS,   \
                        [](RuntimeCall& call) { action; });                                        \
    }

#define CUDA(symbol, action) HOOK(symbol, Cuda, false, action)
#define HIP(symbol, action) HOOK(symbol, Hip, false, action)
#define BOTH(name, action) CUDA(cuda##name, action) HIP(hip##name, action)

// With the variants in which stream 0 means the per-thread stream.
#define WITH_VARIANTS(name, cuda_suffix, action)                                                   \
    BOTH(name, action)                                                                             \
    HOOK(cuda##name##cuda_suffix, Cuda, true, action)                                              \
    HOOK(hip##name##_spt, Hip, true, action)
#define ON_STREAM(name, action) WITH_VARIANTS(name, _ptsz, action)
#define TRANSFER(name, shape)                                                                      \
    WITH_VARIANTS(name, _ptds, transfer(call, Shape::shape, Timing::Blocking))                     \
    ON_STREAM(name##Async, transfer(call, Shape::shape, Timing::Async))
#define HIP_TRANSFER(name, shape)                                                                  \
    HIP(hip##name, transfer(call, Shape::shape, Timing::Blocking))                                 \
    HIP(hip##name##Async, transfer(call, Shape::shape, Timing::Async))

// Either library adds _v2 to some names, and which ones depends on its version.
#define BLAS(name, action)                                                                         \
    CUDA(cublas##name, action)                                                                     \
    CUDA(cublas##name##_v2, action) HIP(hipblas##name, action) HIP(hipblas##name##_v2, action)

// clang-format off
BOTH(SetDevice, set_device(call))
BOTH(DeviceSynchronize, synchronize_device(call))
BOTH(DeviceReset, reset_device(call))
CUDA(cudaSetDeviceFlags, set_device_flags(call))

BOTH(StreamCreate, create_stream(call))
BOTH(StreamCreateWithFlags, create_stream_with_flags(call))
BOTH(StreamCreateWithPriority, create_stream_with_flags(call))
BOTH(StreamDestroy, destroy_stream(call))
ON_STREAM(StreamSynchronize, synchronize_stream(call))
ON_STREAM(StreamQuery, query_stream(call))
ON_STREAM(StreamWaitEvent, wait_for_event(call))
ON_STREAM(StreamAddCallback, add_callback(call))
ON_STREAM(LaunchHostFunc, launch_host_function(call))

BOTH(EventCreate, create_event(call))
BOTH(EventCreateWithFlags, create_event(call))
BOTH(EventDestroy, destroy_event(call))
ON_STREAM(EventRecord, record_event(call))
ON_STREAM(EventRecordWithFlags, record_event_with_flags(call))
BOTH(EventSynchronize, synchronize_event(call))
BOTH(EventQuery, query_event(call))
BOTH(EventElapsedTime, time_events(call))
CUDA(cudaEventElapsedTime_v2, time_events(call))

BOTH(Malloc, allocate_device(call))
BOTH(MallocPitch, allocate_pitched(call))
BOTH(MallocManaged, allocate_managed(call))
BOTH(MallocHost, allocate_pinned(call))
BOTH(HostAlloc, allocate_pinned_with_flags(call))
HIP(hipHostMalloc, allocate_pinned_with_flags(call))
HIP(hipExtMallocWithFlags, allocate_device(call))
ON_STREAM(MallocAsync, allocate_async(call))
ON_STREAM(MallocFromPoolAsync, allocate_async_from_pool(call))
BOTH(HostRegister, register_memory(call))
BOTH(HostGetDevicePointer, map_to_device(call))
CUDA(cuMemMap, map_virtual_memory(call))
HIP(hipMemMap, map_virtual_memory(call))
CUDA(cuMemUnmap, unmap_virtual_memory(call))
HIP(hipMemUnmap, unmap_virtual_memory(call))
BOTH(Free, free_memory(call))
BOTH(FreeHost, free_memory(call))
HIP(hipHostFree, free_memory(call))
BOTH(HostUnregister, free_memory(call))
ON_STREAM(FreeAsync, free_async(call))

TRANSFER(Memcpy, Linear)
TRANSFER(Memcpy2D, Rows)
TRANSFER(Memcpy3D, Volume)
TRANSFER(MemcpyPeer, Peer)
TRANSFER(Memcpy3DPeer, PeerVolume)
TRANSFER(Memset, Fill)
TRANSFER(Memset2D, FillRows)
TRANSFER(Memset3D, FillVolume)
HIP_TRANSFER(MemcpyHtoD, HostToDevice)
HIP_TRANSFER(MemcpyDtoH, DeviceToHost)
HIP_TRANSFER(MemcpyDtoD, DeviceToDevice)
HIP(hipMemcpyWithStream, transfer(call, Shape::Linear, Timing::BlockingOnStream))

ON_STREAM(LaunchKernel, launch(call, kKernelStream))
ON_STREAM(LaunchCooperativeKernel, launch(call, kKernelStream))
ON_STREAM(LaunchKernelExC, launch_with_configuration(call))
CUDA(__cudaLaunchKernel, launch(call, kKernelStream))
HOOK(__cudaLaunchKernel_ptsz, Cuda, true, launch(call, kKernelStream))
HIP(hipModuleLaunchKernel, launch(call, kModuleKernelStream))

ON_STREAM(StreamBeginCapture, begin_capture(call))
ON_STREAM(StreamEndCapture, end_capture(call))
BOTH(GraphInstantiate, instantiate_graph(call))
BOTH(GraphInstantiateWithFlags, instantiate_graph(call))
ON_STREAM(GraphInstantiateWithParams, instantiate_graph(call))
BOTH(GraphExecUpdate, update_executable(call))
ON_STREAM(GraphLaunch, launch_graph(call))
BOTH(GraphDestroy, destroy_graph(call))
BOTH(GraphExecDestroy, destroy_executable(call))

BLAS(Create, create_blas(call))
BLAS(Destroy, destroy_blas(call))
BLAS(SetStream, set_blas_stream(call))
BLAS(Sgemm, launch_blas(call))
BLAS(SgemmBatched, launch_blas(call))
BLAS(SgemmStridedBatched, launch_blas(call))
BLAS(StrsmBatched, launch_blas(call))
BLAS(GemmEx, launch_blas(call))
BLAS(GemmBatchedEx, launch_blas(call))
BLAS(GemmStridedBatchedEx, launch_blas(call))
CUDA(cublasLtMatmul, launch(call, kMatmulStream))

CUDA(ncclGroupStart, begin_group(call))
CUDA(ncclGroupEnd, end_group(call))
CUDA(ncclAllReduce, all_reduce(call))
// clang-format on

} // namespace hazard::runtime
