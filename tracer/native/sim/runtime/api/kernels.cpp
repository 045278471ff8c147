// Kernel launches, and the calls that a compiler emits around them. A launch takes its place in
// its stream and computes nothing.
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

constexpr unsigned kMaxThreadsPerBlock = 1024;

struct Dim3 {
    unsigned x, y, z;
};

// cudaLaunchConfig_t starts like this too, as does CUlaunchConfig, with a 32-bit shared_memory.
struct Configuration {
    Dim3 grid, block;
    size_t shared_memory;
    Stream* stream;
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

void launch_kernel(const void* kernel, Dim3 grid, Dim3 block, void**, size_t, Stream& stream) {
    const std::uint64_t threads = std::uint64_t{block.x} * block.y * block.z;
    require(kernel != nullptr, Status::InvalidDeviceFunction);
    require(grid.x > 0 && grid.y > 0 && grid.z > 0, Status::InvalidConfiguration);
    require(threads > 0 && threads <= kMaxThreadsPerBlock, Status::InvalidConfiguration);
    submit(stream, {WorkKind::Kernel});
}

void launch_by_driver(const void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned x, unsigned y, unsigned z, unsigned, Stream& stream) {
    launch_kernel(kernel, {grid_x, grid_y, grid_z}, {x, y, z}, nullptr, 0, stream);
}

void launch_configured(const Configuration& how, const void* kernel) {
    launch_kernel(kernel, how.grid, how.block, nullptr, 0, resolve(how.stream));
}

void launch_between_events(const void* kernel, Dim3 grid, Dim3 block, void**, size_t,
                           Stream& stream, Event* start, Event* stop) {
    if (start != nullptr) {
        record_event(start, stream, 0);
    }
    launch_kernel(kernel, grid, block, nullptr, 0, stream);
    if (stop != nullptr) {
        record_event(stop, stream, 0);
    }
}

} // namespace

STREAM_CALL(LaunchKernel, launch_kernel)
STREAM_CALL(LaunchCooperativeKernel, launch_kernel)
STREAM_CALL(LaunchKernelExC, launch_configured)
CUDA_EXPORT(Runtime, __cudaLaunchKernel, launch_kernel)
CUDA_EXPORT(Runtime, __cudaLaunchKernel_ptsz, launch_kernel)
CU_STREAM_CALL(LaunchKernel, launch_by_driver)
CU_STREAM_CALL(LaunchCooperativeKernel, launch_by_driver)
CU_STREAM_CALL(LaunchKernelEx, launch_configured)
HIP_CALL(ModuleLaunchKernel, launch_by_driver)
HIP_CALL(ModuleLaunchCooperativeKernel, launch_by_driver)
HIP_CALL(DrvLaunchKernelEx, launch_configured)
HIP_CALL(ExtLaunchKernel, launch_between_events)

CALL(GetFuncBySymbol, [](const void*& kernel, const void* function) { kernel = function; })
CUDA_CALL(GetKernel, like::cudaGetFuncBySymbol)
CUDA_EXPORT(Runtime, __cudaGetKernel, like::cudaGetFuncBySymbol)

HAZARD_EXPORT Status INTERNAL_NAME(PushCallConfiguration)(Dim3 grid, Dim3 block,
                                                          size_t shared_memory, Stream* stream) {
    if (nesting == kMaxNesting) {
        return Status::InvalidConfiguration;
    }
    configurations[nesting++] = {grid, block, shared_memory, stream};
    return Status::Success;
}

HAZARD_EXPORT Status INTERNAL_NAME(PopCallConfiguration)(Dim3* grid, Dim3* block,
                                                         size_t* shared_memory, Stream** stream) {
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

COMMON_CALL(FuncSetAttribute, do_nothing)
COMMON_CALL(FuncSetCacheConfig, do_nothing)
DRIVER_CALL(KernelSetAttribute, do_nothing)
CUDA_CALL(KernelSetAttributeForDevice, do_nothing)

// The first attribute is the largest block. A kernel that is skipped uses none of anything else.
DRIVER_CALL(FuncGetAttribute, [](unsigned& value, int attribute) {
    value = attribute == 0 ? kMaxThreadsPerBlock : 0;
})
DRIVER_CALL(KernelGetAttribute, like::cuFuncGetAttribute)
CALL(FuncGetAttributes, [](FunctionAttributes& attributes) {
    attributes = {};
    attributes.max_threads = kMaxThreadsPerBlock;
    attributes.ptx_version = attributes.binary_version = 86;
})

COMMON_CALL(OccupancyMaxActiveBlocksPerMultiprocessor, [](int& blocks) { blocks = 1; })
COMMON_CALL(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags, [](int& blocks) { blocks = 1; })
COMMON_CALL(OccupancyMaxPotentialBlockSize, [](int& grid, int& block) {
    grid = 1;
    block = kMaxThreadsPerBlock;
})

} // namespace hazard::standin
