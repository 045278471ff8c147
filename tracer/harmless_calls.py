"""The GPU functions that neither order work nor touch a buffer, and so need no hook.

Some that free a library's or a runtime's own memory wait as they do so. A wait that is not recorded
can add a finding, but cannot hide one.
"""

import re
from fnmatch import translate
from functools import cache

# Each table maps a reason to shell patterns. These match a name without its library's prefix
# and without a suffix for its version or default stream.

# cuda*, hip* and the driver's cu*.
_RUNTIME = {
    "Start the runtime, or choose how the host waits": """
        Init InitDevice SetDeviceFlags ProfilerStart ProfilerStop
        DevicePrimaryCtxRetain DevicePrimaryCtxRelease DevicePrimaryCtxSetFlags GetExportTable
    """,
    "Ask about errors and versions": """
        GetLastError PeekAtLastError ExtGetLastError GetErrorName GetErrorString
        DrvGetErrorName DrvGetErrorString DriverGetVersion RuntimeGetVersion Logs*
        ApiName GetCmdName Coredump[GS]etAttribute*
    """,
    "Ask about a device or a context": """
        GetDevice GetDeviceCount GetDeviceFlags GetDeviceProperties ChooseDevice DeviceGet*
        DeviceComputeCapability DeviceTotalMem DevicePrimaryCtxGetState CtxGet* MemGetInfo
        ExtGetLinkTypeAndHopCount GreenCtxGet* MulticastGetGranularity GLGetDevices
    """,
    "Ask about a pointer, a stream or a kernel, but never whether work is complete": """
        PointerGetAttribute* MemGetAddressRange MemRangeGetAttribute* MemPtrGetInfo HostGetFlags
        DrvPointerGetAttributes MemHostGetFlags GetSymbolAddress GetSymbolSize
        StreamGet* StreamIsCapturing GetStreamDeviceId ExtStreamGetCUMask
        FuncGet* FuncIsLoaded KernelGet* GetFuncBySymbol Occupancy* ModuleOccupancy*
    """,
    "Tune how work runs, not its order": """
        FuncSet* KernelSet* DeviceSetCacheConfig DeviceSetSharedMemConfig DeviceSetLimit
        CtxSetCacheConfig CtxSetSharedMemConfig CtxSetLimit TensorMapEncode*
        StreamSetAttribute StreamCopyAttributes ThreadExchangeStreamCaptureMode
        CtxResetPersistingL2Cache TensorMapReplaceAddress
    """,
    "Say where managed memory should lie, which leaves its contents as they are": """
        MemAdvise MemPrefetchAsync MemPrefetchBatchAsync StreamAttachMemAsync
    """,
    "Load and find kernels; the compiler emits most of these calls": """
        RegisterFatBinary RegisterFatBinaryEnd UnregisterFatBinary RegisterFunction RegisterVar
        RegisterManagedVar RegisterHostVar RegisterSurface RegisterTexture InitModule GetKernel
        ModuleLoad* ModuleGet* ModuleUnload LibraryLoad* LibraryGet* LibraryUnload
        FuncLoad ModuleEnumerate* LibraryEnumerate* Link* KernelNameRef*
    """,
    "Hold a launch's shape until the launch, which is hooked": """
        PushCallConfiguration PopCallConfiguration
    """,
    "Let one device reach another's memory": """
        DeviceCanAccessPeer DeviceEnablePeerAccess DeviceDisablePeerAccess
        CtxEnablePeerAccess CtxDisablePeerAccess
    """,
    "Reserve virtual memory, or set a pool up, without reading or writing it": """
        MemAddressReserve MemAddressFree MemCreate MemRelease
        MemSetAccess MemGetAccess MemGetAllocation* MemRetainAllocationHandle
        MemPoolCreate MemPoolDestroy MemPoolGet* MemPoolSet* MemPoolTrimTo DeviceSetMemPool
        MemGetDefaultMemPool Mem[GS]etMemPool DeviceGraphMemTrim DeviceSetGraphMemAttribute
    """,
    # A texture can read any buffer unseen, so making or binding one is not harmless.
    "Make or describe an opaque array, or let a texture go; a copy to an array is a gap": """
        CreateChannelDesc GetChannelDesc MallocArray Malloc3DArray FreeArray ArrayCreate
        Array3DCreate ArrayDestroy ArrayGet* Array3DGetDescriptor
        DestroyTextureObject DestroySurfaceObject TexObjectDestroy SurfObjectDestroy UnbindTexture
        GetTextureObject* GetSurfaceObject* TexObjectGet* SurfObjectGet*
    """,
    "Inspect a graph": """
        GraphGet* Graph*NodeGet* GraphExecGetFlags GraphNodeFindInClone GraphDebugDotPrint
        DrvGraphMemcpyNodeGetParams
    """,
    "Prepare a graph; the launch of one that was not captured is a gap": """
        GraphCreate GraphClone GraphUpload UserObject* GraphRetainUserObject GraphReleaseUserObject
    """,
    "Tune a kernel node, which leaves its arguments and its place as they are": """
        GraphKernelNodeSetAttribute GraphKernelNodeCopyAttributes
    """,
}

# cublas*, hipblas* and rocblas_*. rocblas_set_stream is not harmless: a handle of hipBLAS is one of
# rocBLAS, and its products would be recorded on the wrong stream.
_BLAS = {
    "Ask about errors and versions": """
        GetStatusName GetStatusString StatusToString GetVersion GetProperty GetCudartVersion
        LtGetStatusName LtGetStatusString LtGetVersion LtGetProperty LtGetCudartVersion
        LtGetGitRevision LtGetArchName
        status_to_string get_version_string* get_commit_hash_string*
    """,
    "Load kernels, or read and change a handle's settings": """
        GetStream [GS]etMathMode [GS]etPointerMode [GS]etAtomicsMode [GS]etSmCountTarget
        [GS]etEmulation* [GS]etFixedPointEmulationMantissaControl
        [GS]etFixedPointEmulationMaxMantissaBitCount [GS]etFixedPointEmulationMantissaBitOffset
        LoggerConfigure [GS]etLoggerCallback LtLogger* LtHeuristicsCache* LtDisableCpu*
        initialize create_handle destroy_handle get_stream pointer_to_mode
        [gs]et_math_mode [gs]et_pointer_mode [gs]et_atomics_mode [gs]et_performance_metric
        set_workspace [gs]et_device_memory_size *_device_memory_size_query
        is_*managing_device_memory
    """,
    "Describe a product on the host; the product itself names its stream": """
        LtCreate LtDestroy LtMatmulDesc* LtMatmulPreference* LtMatmulAlgo*
        LtMatrixLayout* LtMatrixTransformDesc* LtEmulationDesc*
    """,
}

# cuDNN, cuFFT, cuRAND, cuSOLVER, cuSPARSE, their hip* twins and MIOpen. None of their work is
# recorded, so a call that does any is a gap by itself, whatever was set up for it.
_LIBRARIES = {
    "Ask about errors and versions": """
        GetVersion GetProperty GetCudartVersion GetGitRevision GetMaxDeviceVersion *VersionCheck
        GetErrorName GetErrorString GetLastErrorString Logger* [GS]etCallback
    """,
    "Make and destroy handles, generators and descriptors": """
        Create* Destroy* *_createDescr *_destroyDescr
    """,
    "Read and change a handle's or a generator's settings": """
        [GS]etStream [GS]etPointerMode [GS]etMathMode [GS]etDeterministicMode SetAdvOptions
        SetPseudoRandomGeneratorSeed SetGeneratorOffset SetGeneratorOrdering
        SetQuasiRandomGeneratorDimensions GetDirectionVectors* GetScrambleConstants*
        X*jSetTolerance X*jSetMaxSweeps X*jSetSortEig
    """,
    "Describe an operation, a tensor or a matrix on the host": """
        [GS]et*Descriptor [GS]et*DescriptorEx [GS]et*DescriptorV2 [GS]et*Descriptor_V2
        [GS]etConvolutionMathType [GS]etConvolutionGroupCount [GS]etConvolutionReorderType
        InitConvolution*Descriptor DeriveBNTensorDescriptor RestoreDropoutDescriptor
        BackendCreateDescriptor BackendDestroyDescriptor Backend[GS]etAttribute BackendFinalize
        [GS]etMatType [GS]etMatIndexBase [GS]etMatFillMode [GS]etMatDiagType
        SpMat[GS]et* SpVec[GS]et* DnMat[GS]et* DnVec[GS]et* Const*Get
        C[so][rco]Get C[so][rco]SetPointers C[so][rco]SetStridedBatch
    """,
    "Plan a transform": """
        Plan[123]d PlanMany MakePlan* XtMakePlanMany Estimate* SetAutoAllocation SetWorkArea
    """,
    "Ask for a size, or for an algorithm without trying any": """
        GetSize* XtGetSizeMany Get*Size Get*Sizes Get*SizeInBytes *GetWorkSpaceSize*
        *_bufferSize *_bufferSizeExt Get*OutputDim GetConvolution*Algorithm*
        Convolution*GetSolution Convolution*GetSolutionCount Convolution*GetSolutionWorkspaceSize
    """,
}

# rocfft_*, rocrand_*, rocsolver_* and rocsparse_*, likewise.
_ROC_LIBRARIES = {
    "Ask about errors and versions": """
        get_version* get_git_rev get_status_name get_status_description log_*
    """,
    "Make and destroy handles, generators and descriptors": "setup cleanup create_* destroy_*",
    "Read and change settings": """
        [gs]et_stream [gs]et_pointer_mode [gs]et_mat_* [gs]et_alg_mode
        set_seed set_offset set_ordering set_quasi_random_generator_dimensions
        spmat_[gs]et_* spvec_[gs]et_* dnmat_[gs]et_* dnvec_[gs]et_* c[so][rco]_set_pointers
    """,
    "Plan a transform, or ask for a size": "plan_* execution_info_* *_buffer_size",
}

# hsa_*. Queues, signals and copies are how work is given and awaited below HIP.
_HSA = {
    "Start the runtime": "init shut_down",
    "Ask about the machine, a pointer or a kernel": """
        status_string *_get_info *_get_info_alt iterate_agents *_iterate_* *_extension_supported
        extension_get_name isa_from_name isa_compatible amd_pointer_info amd_coherency_get_type
    """,
}

# The tables' patterns fit these too, but each writes to a buffer of the program's.
_WRITES_MEMORY = re.compile(
    "(cudnn|hipdnn|miopen)SetDropoutDescriptor"
    "|(cu|hip)sparseCreateIdentityPermutation"
    "|rocsparse_create_identity_permutation"
)

# nccl*, which RCCL uses too.
_COLLECTIVES = {
    "Ask about errors, versions and communicators": """
        GetErrorString GetLastError GetVersion CommGetAsyncError CommCount CommCuDevice CommUserRank
    """,
    "Set communicators up and take them down": """
        GetUniqueId CommInit* CommSplit CommRegister CommDeregister
        CommFinalize CommDestroy CommAbort
    """,
}

# The first prefix that fits decides.
_TABLES = (
    (re.compile("cublas|hipblas|rocblas_"), _BLAS),
    (re.compile("(cu|hip)(dnn|fft|rand|sparse|solver(Dn|Sp)?)|miopen"), _LIBRARIES),
    (re.compile("roc(fft|rand|solver|sparse)_"), _ROC_LIBRARIES),
    (re.compile("hsa_"), _HSA),
    (re.compile("nccl"), _COLLECTIVES),
    (re.compile("(__)?(cuda|cu|hip)(?=[A-Z])"), _RUNTIME),
)
_SUFFIX = re.compile(r"(_v\d+|R\d{4})?(_ptsz|_ptds|_spt)?$")


def is_harmless(function: str) -> bool:
    if _WRITES_MEMORY.match(function):
        return False
    for prefix, harmless in _compiled_tables():
        if found := prefix.match(function):
            return bool(harmless.match(_SUFFIX.sub("", function[found.end() :])))
    return False


@cache
def _compiled_tables() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    return [
        (prefix, re.compile("|".join(map(translate, " ".join(table.values()).split()))))
        for prefix, table in _TABLES
    ]
