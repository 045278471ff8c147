// Kernel launches, and the calls that a compiler emits around them. A launch takes its place in
// its stream and computes nothing.
#include "sim/runtime/api/api.h"

namespace hazard::standin {
namespace {

using std::size_t;

constexpr unsigned kMaxThreadsPerBlock = 1024;

struct Dim3 {
    unsigned x, y, z;
};

// cudaLaunchConfig_t starts like this too.
struct Configuration {
    Dim3 grid, block;
    size_t shared_memory;
    Handle stream;
};

// CUlaunchConfig starts like this.
struct DriverConfiguration {
    Dim3 grid, block;
    unsigned shared_memory;
    Handle stream;
};

// The arguments of a `<<<>>>` launch may themselves launch kernels, so this is a stack.
constexpr size_t kMaxNesting = 16;
thread_local Configuration configurations[kMaxNesting];
thread_local size_t nesting = 0;

struct CudaFunctionAttributes {
    size_t shared_memory, constant_memory, local_memory;
    int max_threads, registers, ptx_version, binary_version, cache_mode, max_dynamic_shared_memory;
};

struct HipFunctionAttributes {
    int binary_version, cache_mode;
    size_t constant_memory, local_memory;
    int max_dynamic_shared_memory, max_threads, registers, carveout, ptx_version;
    size_t shared_memory;
};

using FunctionAttributes =
    std::conditional_t<kIsHip, HipFunctionAttributes, CudaFunctionAttributes>;

void launch_kernel(Runtime& runtime, const void* kernel, Dim3 grid, Dim3 block, Handle stream) {
    const std::uint64_t threads = std::uint64_t{block.x} * block.y * block.z;
    require(kernel != nullptr, Status::InvalidDeviceFunction);
    require(grid.x > 0 && grid.y > 0 && grid.z > 0, Status::InvalidConfiguration);
    require(threads > 0 && threads <= kMaxThreadsPerBlock, Status::InvalidConfiguration);
    runtime.streams.submit(runtime.stream(stream), {WorkKind::Kernel});
}

} // namespace

#define LAUNCH_PARAMETERS (const void* kernel, Dim3 grid, Dim3 block, void**, size_t, Handle stream)

STREAM_CALL(LaunchKernel, LAUNCH_PARAMETERS,
            { launch_kernel(runtime, kernel, grid, block, stream); })
STREAM_CALL(LaunchCooperativeKernel, LAUNCH_PARAMETERS,
            { launch_kernel(runtime, kernel, grid, block, stream); })

STREAM_CALL(LaunchKernelExC, (const Configuration* how, const void* kernel), {
    require(how != nullptr);
    launch_kernel(runtime, kernel, how->grid, how->block, how->stream);
})

#define DRIVER_LAUNCH(name)                                                                        \
    DRIVER_STREAM_CALL(name, ,                                                                     \
                       (const void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,     \
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned,            \
                        Handle stream),                                                            \
                       {                                                                           \
                           launch_kernel(runtime, kernel, {grid_x, grid_y, grid_z},                \
                                         {block_x, block_y, block_z}, stream);                     \
                       })
#define CONFIGURED_DRIVER_LAUNCH(name)                                                             \
    DRIVER_STREAM_CALL(name, , (const DriverConfiguration* how, const void* kernel), {             \
        launch_kernel(runtime, kernel, at(how).grid, at(how).block, at(how).stream);               \
    })

#ifdef HAZARD_HIP
DRIVER_LAUNCH(ModuleLaunchKernel)
DRIVER_LAUNCH(ModuleLaunchCooperativeKernel)
CONFIGURED_DRIVER_LAUNCH(DrvLaunchKernelEx)

DEFINE(hipExtLaunchKernel,
       (const void* kernel, Dim3 grid, Dim3 block, void**, size_t, Handle stream, Handle start,
        Handle stop),
       {
           if (start != nullptr) {
               runtime.streams.record(runtime.stream(stream), runtime.events.share(start), false);
           }
           launch_kernel(runtime, kernel, grid, block, stream);
           if (stop != nullptr) {
               runtime.streams.record(runtime.stream(stream), runtime.events.share(stop), false);
           }
       })
#else
DRIVER_LAUNCH(LaunchKernel)
DRIVER_LAUNCH(LaunchCooperativeKernel)
CONFIGURED_DRIVER_LAUNCH(LaunchKernelEx)

DEFINE(__cudaLaunchKernel, LAUNCH_PARAMETERS,
       { launch_kernel(runtime, kernel, grid, block, stream); })
DEFINE_AS(__cudaLaunchKernel_ptsz, Null, LAUNCH_PARAMETERS,
          { launch_kernel(runtime, kernel, grid, block, stream); })
DEFINE(__cudaGetKernel, (const void** kernel, const void* function), { at(kernel) = function; })
DEFINE(cudaGetKernel, (const void** kernel, const void* function), { at(kernel) = function; })
#endif

HAZARD_EXPORT Status INTERNAL_NAME(PushCallConfiguration)(Dim3 grid, Dim3 block,
                                                          size_t shared_memory, Handle stream) {
    if (nesting == kMaxNesting) {
        return Status::InvalidConfiguration;
    }
    configurations[nesting++] = {grid, block, shared_memory, stream};
    return Status::Success;
}

HAZARD_EXPORT Status INTERNAL_NAME(PopCallConfiguration)(Dim3* grid, Dim3* block,
                                                         size_t* shared_memory, Handle* stream) {
    if (nesting == 0) {
        return Status::InvalidConfiguration;
    }
    const Configuration& top = configurations[--nesting];
    *grid = top.grid;
    *block = top.block;
    *shared_memory = top.shared_memory;
    *stream = top.stream;
    return Status::Success;
}

// A program's constructors call these whether or not it goes on to use a GPU.
HAZARD_EXPORT void** INTERNAL_NAME(RegisterFatBinary)(void* binary) {
    return new void*(binary);
}

HAZARD_EXPORT void INTERNAL_NAME(UnregisterFatBinary)(void** handle) {
    delete handle;
}

HAZARD_EXPORT void INTERNAL_NAME(RegisterFatBinaryEnd)() {}
HAZARD_EXPORT void INTERNAL_NAME(RegisterFunction)() {}

COMMON_CALL(FuncSetAttribute, (), {})
COMMON_CALL(FuncSetCacheConfig, (), {})

DRIVER_CALL(KernelSetAttribute, , (), {})

// The first attribute is the largest block. A kernel that is skipped uses none of anything else.
DRIVER_CALL(FuncGetAttribute, , (unsigned* value, int attribute),
            { at(value) = attribute == 0 ? kMaxThreadsPerBlock : 0; })
DRIVER_CALL(KernelGetAttribute, , (unsigned* value, int attribute),
            { at(value) = attribute == 0 ? kMaxThreadsPerBlock : 0; })

CALL(FuncGetAttributes, (FunctionAttributes * attributes), {
    at(attributes) = {};
    attributes->max_threads = kMaxThreadsPerBlock;
    attributes->ptx_version = attributes->binary_version = 86;
})

COMMON_CALL(OccupancyMaxActiveBlocksPerMultiprocessor, (int* blocks), { at(blocks) = 1; })
COMMON_CALL(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int* blocks), { at(blocks) = 1; })

COMMON_CALL(OccupancyMaxPotentialBlockSize, (int* grid, int* block), {
    at(grid) = 1;
    at(block) = kMaxThreadsPerBlock;
})

} // namespace hazard::standin
