"""Asks the vendors' drivers about this machine's GPUs. Call these functions in a child."""

import importlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_NAME_SIZE = 256
_NO_DEVICE = 100  # The same status in CUDA and in HIP.
_MISSING_DEPENDENCY = re.compile(r"\b(lib(?!cuda\.|amdhip64\.)[\w.+-]+): cannot open")


class InstalledGpu(NamedTuple):
    name: str
    shares_host_memory: bool


def list_cuda_gpus() -> list[InstalledGpu]:
    # The driver's bindings need no toolkit; the runtime's do.
    cuda = _import("cuda.bindings", "driver", "cuda-python")
    if not _has_gpus(lambda: cuda.cuInit(0), "no NVIDIA driver could be loaded"):
        return []
    integrated = cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_INTEGRATED
    devices = [_value(cuda.cuDeviceGet(index)) for index in range(_value(cuda.cuDeviceGetCount()))]
    return [
        _gpu(cuda.cuDeviceGetName(_NAME_SIZE, one), cuda.cuDeviceGetAttribute(integrated, one))
        for one in devices
    ]


def list_hip_gpus() -> list[InstalledGpu]:
    hip = _import("hip", "hip", "hip-python")
    if not _has_gpus(hip.hipGetDeviceCount, "ROCm's libamdhip64.so could not be loaded"):
        return []
    integrated = hip.hipDeviceAttribute_t.hipDeviceAttributeIntegrated
    return [
        _gpu(hip.hipDeviceGetName(_NAME_SIZE, one), hip.hipDeviceGetAttribute(integrated, one))
        for one in range(_value(hip.hipGetDeviceCount()))
    ]


def _import(package: str, module: str, distribution: str) -> Any:
    try:
        parent = importlib.import_module(package)
        return getattr(parent, module, None) or importlib.import_module(f"{package}.{module}")
    except ModuleNotFoundError as error:
        raise RuntimeError(f"to list them, pip install {distribution}") from error


def _has_gpus(first_call: Callable[[], Any], absent: str) -> bool:
    """The bindings load the vendor's library at their first call."""
    try:
        result = first_call()
    except RuntimeError as error:
        needed = _MISSING_DEPENDENCY.search(str(error))
        raise RuntimeError(f"{absent}; it needs {needed[1]}" if needed else absent) from error
    if result[0] == _NO_DEVICE:
        return False
    _value(result)
    return True


def _value(result: Any) -> Any:
    """Both bindings return a status, and then the call's outputs."""
    if result[0] != 0:
        raise RuntimeError(f"the driver answered {result[0].name}")
    return result[-1]


def _gpu(name: Any, is_integrated: Any) -> InstalledGpu:
    text = bytes(_value(name)).partition(b"\0")[0].decode(errors="replace")
    return InstalledGpu(text, bool(_value(is_integrated)))
