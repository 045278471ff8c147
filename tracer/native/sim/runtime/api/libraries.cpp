// What PyTorch needs of the vendors' other libraries. The real ones only work on a real driver.
#include "sim/runtime/api/exports.h"

namespace hazard::standin {

// These take the place of at::Context::userEnabledCuDNN and userEnabledCuDNNSDP, so PyTorch uses
// its own kernels and not cuDNN or MIOpen.
HAZARD_EXPORT bool _ZNK2at7Context16userEnabledCuDNNEv() {
    return false;
}

HAZARD_EXPORT bool _ZNK2at7Context19userEnabledCuDNNSDPEv() {
    return false;
}

#ifndef HAZARD_HIP
// The last minor release, which is as new as any program needs. Release 9 added a digit.
HAZARD_EXPORT size_t cudnnGetVersion() {
    const auto major = static_cast<size_t>(linked_version_of("libcudnn.so.", 9));
    return major < 9 ? major * 1000 + 900 : major * 10'000 + 9900;
}

// cuFFT. A plan is a number, and a transform is a kernel on the plan's stream.
namespace {

Stream*& stream_of_plan(int plan) {
    static auto& streams = *new std::map<int, Stream*>;
    return streams[plan];
}

} // namespace

EXPORT(Blas, cufftCreate, [](int& plan) {
    static int plans = 0;
    plan = ++plans;
})
EXPORT(Blas, cufftXtMakePlanMany,
       [](Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
          size_t& workspace) { workspace = 0; })
EXPORT(Blas, cufftSetAutoAllocation, do_nothing)
EXPORT(Blas, cufftSetWorkArea, do_nothing)
EXPORT(Blas, cufftSetStream, [](int plan, Stream* stream) { stream_of_plan(plan) = stream; })
EXPORT(Blas, cufftXtExec,
       [](int plan) { submit(resolve(stream_of_plan(plan)), {WorkKind::Kernel}); })
EXPORT(Blas, cufftDestroy, do_nothing)

// NVML, which does not start the driver. A device has no NVLink, no fabric and no other process.
#define NVML_CALL(name, ...) EXPORT(EarlyDriver, nvml##name, __VA_ARGS__)
NVML_CALL(Init, do_nothing)
NVML_CALL(Init_v2, do_nothing)
NVML_CALL(InitWithFlags, do_nothing)
NVML_CALL(Shutdown, do_nothing)
NVML_CALL(SystemGetCudaDriverVersion_v2, [](int& version) { version = linked_version() * 1000; })
NVML_CALL(DeviceGetCount_v2, [](int& count) { count = state().devices; })
NVML_CALL(DeviceGetHandleByPciBusId_v2, [](const char*, void*& device) { device = &state(); })
NVML_CALL(DeviceGetGpuFabricInfoV, do_nothing)
NVML_CALL(DeviceGetComputeRunningProcesses, [](void*, unsigned& count) { count = 0; })
NVML_CALL(DeviceGetNvLinkRemoteDeviceType, [] { return Status{3}; }) // NVML_ERROR_NOT_SUPPORTED
NVML_CALL(DeviceGetNvLinkRemotePciInfo_v2, like::nvmlDeviceGetNvLinkRemoteDeviceType)
#endif

} // namespace hazard::standin
