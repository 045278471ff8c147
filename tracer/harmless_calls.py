"""The GPU functions that neither order work nor touch a buffer, and so need no hook."""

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
    """,
    "Ask about a device or a context": """
        GetDevice GetDeviceCount GetDeviceFlags GetDeviceProperties ChooseDevice DeviceGet*
        DeviceComputeCapability DeviceTotalMem DevicePrimaryCtxGetState CtxGet* MemGetInfo
    """,
    "Ask about a pointer, a stream or a kernel, but never whether work is complete": """
        PointerGetAttribute* MemGetAddressRange MemRangeGetAttribute* MemPtrGetInfo HostGetFlags
        GetSymbolAddress GetSymbolSize StreamGet* StreamIsCapturing
        FuncGet* FuncIsLoaded KernelGet* GetFuncBySymbol Occupancy* ModuleOccupancy*
    """,
    "Tune how work runs, not its order": """
        FuncSet* KernelSet* DeviceSetCacheConfig DeviceSetSharedMemConfig DeviceSetLimit
        CtxSetCacheConfig CtxSetSharedMemConfig CtxSetLimit TensorMapEncode*
        StreamSetAttribute StreamCopyAttributes ThreadExchangeStreamCaptureMode MemAdvise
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
    "Map virtual memory, or set a pool up, without reading or writing it": """
        MemAddressReserve MemAddressFree MemCreate MemRelease MemMap MemUnmap
        MemSetAccess MemGetAccess MemGetAllocation* MemRetainAllocationHandle
        MemPoolCreate MemPoolDestroy MemPoolGet* MemPoolSet* MemPoolTrimTo DeviceSetMemPool
    """,
    "Inspect a graph": """
        GraphGet* Graph*NodeGet* GraphExecGetFlags GraphNodeFindInClone GraphDebugDotPrint
    """,
    "Tune a kernel node, which leaves its arguments and its place as they are": """
        GraphKernelNodeSetAttribute
    """,
}

# cublas*, hipblas* and rocblas_*. SetVector, GetMatrix and their like are copies.
_BLAS = {
    "Ask about errors and versions": """
        GetStatusName GetStatusString StatusToString GetVersion GetProperty GetCudartVersion
        LtGetStatusName LtGetStatusString LtGetVersion LtGetProperty
        status_to_string get_version_string get_version_string_size
    """,
    "Load kernels, or read and change a handle's settings": """
        GetStream [GS]etMathMode [GS]etPointerMode [GS]etAtomicsMode [GS]etSmCountTarget
        SetWorkspace LoggerConfigure [GS]etLoggerCallback LtLogger*
        initialize get_stream [gs]et_math_mode [gs]et_pointer_mode [gs]et_atomics_mode set_workspace
    """,
    "Describe a product on the host; the product itself names its stream": """
        LtCreate LtDestroy LtMatmulDesc* LtMatmulPreference* LtMatmulAlgo*
        LtMatrixLayout* LtMatrixTransformDesc*
    """,
}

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
    (re.compile("nccl"), _COLLECTIVES),
    (re.compile("(__)?(cuda|cu|hip)(?=[A-Z])"), _RUNTIME),
)
_SUFFIX = re.compile(r"(_v\d+|R\d{4})?(_ptsz|_ptds|_spt)?$")


def is_harmless(function: str) -> bool:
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
