// Compiles only if the recorder's declarations agree with CUDA's or HIP's headers.
#include "gpu.h"
#include "recorder/cuda_hip/structs.h"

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

static_assert(sizeof(BatchAttributes) == sizeof(cudaMemcpyAttributes));
static_assert(sizeof(BatchVolumeCopy) == sizeof(cudaMemcpy3DBatchOp));
SAME_PLACE(BatchAttributes, source_order, cudaMemcpyAttributes, srcAccessOrder);
SAME_PLACE(BatchVolumeCopy, destination.start, cudaMemcpy3DBatchOp, dst.op.ptr.ptr);
SAME_PLACE(BatchVolumeCopy, destination.rows, cudaMemcpy3DBatchOp, dst.op.ptr.layerHeight);
SAME_PLACE(BatchVolumeCopy, source_order, cudaMemcpy3DBatchOp, srcAccessOrder);
static_assert(int(SourceOrder::Any) == cudaMemcpySrcAccessOrderAny);
static_assert(kPointerOperand == cudaMemcpyOperandTypePointer);

#include <cuda.h>
static_assert(kMemoryTypeAttribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_PLACE(LaunchConfiguration, stream, CUlaunchConfig, hStream);
SAME_PLACE(DriverRowsCopy, source.type, CUDA_MEMCPY2D, srcMemoryType);
SAME_PLACE(DriverRowsCopy, destination.device, CUDA_MEMCPY2D, dstDevice);
SAME_PLACE(DriverRowsCopy, destination.pitch, CUDA_MEMCPY2D, dstPitch);
SAME_PLACE(DriverRowsCopy, rows, CUDA_MEMCPY2D, Height);
SAME_PLACE(DriverVolumeCopy, source.host, CUDA_MEMCPY3D, srcHost);
SAME_PLACE(DriverVolumeCopy, destination.rows, CUDA_MEMCPY3D, dstHeight);
SAME_PLACE(DriverVolumeCopy, extent, CUDA_MEMCPY3D, WidthInBytes);
SAME_PLACE(DriverVolumeCopy, destination.pitch, CUDA_MEMCPY3D_PEER, dstPitch);
SAME_PLACE(DriverVolumeCopy, extent, CUDA_MEMCPY3D_PEER, WidthInBytes);
static_assert(int(DriverMemory::Host) == CU_MEMORYTYPE_HOST);
static_assert(int(DriverMemory::Unified) == CU_MEMORYTYPE_UNIFIED);
static_assert(kNonBlockingFlag == CU_STREAM_NON_BLOCKING && kSyncMemopsFlag == CU_CTX_SYNC_MEMOPS);
static_assert(kWriteCombinedFlag == CU_MEMHOSTALLOC_WRITECOMBINED);
static_assert(kExternalFlag == CU_EVENT_RECORD_EXTERNAL && kExternalFlag == CU_EVENT_WAIT_EXTERNAL);
static_assert(kExtraBuffer == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
static_assert(kExtraBufferSize == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
static_assert(kLookUpLegacy == CU_GET_PROC_ADDRESS_LEGACY_STREAM);
static_assert(kLookUpPerThread == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
static_assert(kLookUpPerThread == cudaEnablePerThreadDefaultStream);
#else
static_assert(kWriteCombinedFlag == hipHostMallocWriteCombined);
#endif

int main() {
    std::puts("agrees");
}
