"""Asks the vendors' drivers about this machine's GPUs. Call these functions in a child."""

import importlib
import re
from typing import Any, NamedTuple

_NAME_SIZE = 256
_NO_DEVICE = 100  # The same status in CUDA and in HIP.
_MISSING_DEPENDENCY = re.compile(r"\b(lib(?!cuda\.|amdhip64\.)[\w.+-]+): cannot open")


class Binding(NamedTuple):
    package: str
    module: str
    distribution: str
    no_library: str
    """What is wrong if its first call cannot be made."""


BINDINGS = {
    # The driver's bindings need no toolkit; the runtime's do.
    "cuda": Binding("cuda.bindings", "driver", "cuda-python", "no NVIDIA driver could be loaded"),
    "hip": Binding("hip", "hip", "hip-python", "ROCm's libamdhip64.so could not be loaded"),
}


class Gpu(NamedTuple):
    name: str
    shares_host_memory: bool


def list_cuda_gpus() -> list[Gpu]:
    cuda = import_bindings("cuda")
    started = _first_call(cuda.cuInit, 0, absent=BINDINGS["cuda"].no_library)
    if started[0] == _NO_DEVICE:
        return []
    _value(started)
    integrated = cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_INTEGRATED
    devices = [_value(cuda.cuDeviceGet(index)) for index in range(_value(cuda.cuDeviceGetCount()))]
    return [
        _gpu(cuda.cuDeviceGetName(_NAME_SIZE, one), cuda.cuDeviceGetAttribute(integrated, one))
        for one in devices
    ]


def list_hip_gpus() -> list[Gpu]:
    hip = import_bindings("hip")
    count = _first_call(hip.hipGetDeviceCount, absent=BINDINGS["hip"].no_library)
    if count[0] == _NO_DEVICE:
        return []
    integrated = hip.hipDeviceAttribute_t.hipDeviceAttributeIntegrated
    return [
        _gpu(hip.hipDeviceGetName(_NAME_SIZE, one), hip.hipDeviceGetAttribute(integrated, one))
        for one in range(_value(count))
    ]


def import_bindings(runtime: str) -> Any:
    package, module, distribution, _ = BINDINGS[runtime]
    try:
        parent = importlib.import_module(package)
        return getattr(parent, module, None) or importlib.import_module(f"{package}.{module}")
    except ModuleNotFoundError as error:
        raise RuntimeError(f"to list them, pip install {distribution}") from error


def _first_call(function: Any, *arguments: Any, absent: str) -> Any:
    """The bindings load the vendor's library at their first call."""
    try:
        return function(*arguments)
    except RuntimeError as error:
        needed = _MISSING_DEPENDENCY.search(str(error))
        raise RuntimeError(f"{absent}; it needs {needed[1]}" if needed else absent) from error


def _value(result: Any) -> Any:
    """Both bindings return a status, and then the call's outputs."""
    if result[0] != 0:
        raise RuntimeError(f"the driver answered {result[0].name}")
    return result[-1]


def _gpu(name: Any, is_integrated: Any) -> Gpu:
    text = bytes(_value(name)).partition(b"\0")[0].decode(errors="replace")
    return Gpu(text, bool(_value(is_integrated)))
