// Compiles only if the recorder's declarations agree with CUDA's or HIP's headers.
#include "gpu.h"
#include "recorder/runtime/structs.h"

using namespace hazard::runtime;

#define SAME_PLACE(ours, our_field, theirs, their_field)                                           \
    static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field))

SAME_PLACE(PitchedPointer, pitch, GPU(PitchedPtr), pitch);
SAME_PLACE(PitchedPointer, rows, GPU(PitchedPtr), ysize);
SAME_PLACE(Extent, rows, GPU(Extent), height);
SAME_PLACE(Extent, slices, GPU(Extent), depth);
SAME_PLACE(VolumeCopy, source.position, GPU(Memcpy3DParms), srcPos);
SAME_PLACE(VolumeCopy, source.memory, GPU(Memcpy3DParms), srcPtr);
SAME_PLACE(VolumeCopy, destination.array, GPU(Memcpy3DParms), dstArray);
SAME_PLACE(VolumeCopy, destination.memory, GPU(Memcpy3DParms), dstPtr);
SAME_PLACE(VolumeCopy, extent, GPU(Memcpy3DParms), extent);
SAME_PLACE(VolumeCopy, kind, GPU(Memcpy3DParms), kind);
static_assert(int(CopyKind::HostToDevice) == GPU(MemcpyHostToDevice));
static_assert(int(CopyKind::DeviceToHost) == GPU(MemcpyDeviceToHost));
static_assert(int(CopyKind::DeviceToDevice) == GPU(MemcpyDeviceToDevice));
static_assert(int(CopyKind::Inferred) == GPU(MemcpyDefault));
static_assert(kNonBlockingFlag == GPU(StreamNonBlocking));

#ifdef CUDART_VERSION
SAME_PLACE(PeerVolumeCopy, destination.memory, cudaMemcpy3DPeerParms, dstPtr);
SAME_PLACE(PeerVolumeCopy, extent, cudaMemcpy3DPeerParms, extent);
SAME_PLACE(LaunchConfiguration, stream, cudaLaunchConfig_t, stream);
static_assert(kExternalFlag == cudaEventRecordExternal && kExternalFlag == cudaEventWaitExternal);
static_assert(kSyncMemopsFlag == cudaDeviceSyncMemops);
static_assert(kWriteCombinedFlag == cudaHostAllocWriteCombined);
#else
static_assert(kWriteCombinedFlag == hipHostMallocWriteCombined);
#endif

int main() {
    std::puts("agrees");
}
