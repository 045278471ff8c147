"""One spelling for CUDA's driver and HIP, through ctypes. Handles and addresses are integers."""

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

Address = int
Stream = int
Event = int
Graph = int
Executable = int
Argument = int | bytes | ctypes.Array[Any]

LEGACY: Stream = 0
PER_THREAD: Stream = 2
_EXPLICIT_LEGACY: Stream = 1
PER_THREAD_FILL = "MemsetD8Async_ptsz"
"""The variant of the asynchronous memset in which stream 0 is the per-thread stream."""

# CUDA and HIP agree on these.
_NO_DEVICE = 100
_NOT_READY = 600
_DISABLE_TIMING = 2
_MAPPED = 2
_ATTACH_GLOBAL = 1
_RELAXED_CAPTURE = 2
_NAME_SIZE = 256


class CallError(Exception):
    """The driver turned a call down."""


class OldDriverError(CallError):
    """The driver does not have a function."""


class NoGpuError(Exception):
    """There is no driver, or it has no device."""


def _words(*values: int, count: int = 0) -> ctypes.Array[ctypes.c_size_t]:
    """Room for a call's outputs, or for an array or struct that it reads."""
    return (ctypes.c_size_t * (count or len(values)))(*values)


def _invoke(function: Address, *arguments: Argument) -> int:
    """Returns the status. Each parameter of these APIs is an integer or a pointer."""
    signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(arguments))
    return int(signature(function)(*arguments))


def _open_first(names: list[str], absence: str) -> ctypes.CDLL:
    for name in names:
        with suppress(OSError):
            return ctypes.CDLL(name)
    raise NoGpuError(absence)


def address_in(library: ctypes.CDLL, name: str) -> Address:
    """The address of a function, or 0 if the library lacks it."""
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


class Gpu(ABC):
    """Functions go by their names in CUDA's driver, without the prefix."""

    _PREFIX: ClassVar[str]
    _RENAMED: ClassVar[dict[str, str]] = {}
    _DIRECTION: ClassVar[tuple[int, ...]] = ()
    """The arguments that leave a copy's direction to the driver."""
    _IN_STREAM_ORDER: ClassVar[tuple[Argument, ...]]
    """A batch's attributes, the first copy of each, and their number."""

    def call(self, name: str, *arguments: Argument) -> None:
        self._check(name, self._status(name, *arguments))

    def call_on(self, stream: Stream | None, name: str, *arguments: Argument) -> None:
        """With a stream, it calls the function's "Async" form."""
        if stream is None:
            self.call(name, *arguments)
        else:
            self.call(f"{name}Async", *arguments, stream)

    def make(self, name: str, *arguments: Argument) -> int:
        """Returns what the call writes through its first parameter."""
        output = _words(0)
        self.call(name, output, *arguments)
        return int(output[0])

    def device_name(self, device: int) -> str:
        name = ctypes.create_string_buffer(_NAME_SIZE)
        self.call("DeviceGetName", name, _NAME_SIZE, device)
        return name.value.decode(errors="replace")

    def device_count(self) -> int:
        return self.make("DeviceGetCount")

    def is_shared(self) -> bool:
        """Whether several processes may use the GPUs at a time."""
        return True

    def is_done(self, kind: str, handle: Stream | Event) -> bool:
        """`kind` is Stream or Event."""
        status = self._status(f"{kind}Query", handle)
        if status != _NOT_READY:
            self._check(f"{kind}Query", status)
        return status == 0

    def new_stream(self, blocking: bool) -> Stream:
        return self.make("StreamCreateWithPriority", int(not blocking), 0)

    def new_event(self) -> Event:
        return self.make("EventCreate", _DISABLE_TIMING)

    def explicit_legacy(self) -> Stream:
        return _EXPLICIT_LEGACY

    def wait(self, stream: Stream) -> None:
        self.call("StreamSynchronize", stream)

    def wait_for_device(self) -> None:
        self.call("CtxSynchronize")

    def record(self, event: Event, stream: Stream) -> None:
        self.call("EventRecord", event, stream)

    def follow(self, stream: Stream, event: Event, external: bool = False) -> None:
        self.call("StreamWaitEvent", stream, event, int(external))

    def call_back(self, stream: Stream, function: Address, argument: int) -> None:
        """Queues a C function. One in Python would need the interpreter's lock."""
        self.call("LaunchHostFunc", stream, function, argument)

    def allocate(self, size: int, stream: Stream | None = None) -> Address:
        output = _words(0)
        self.call_on(stream, "MemAlloc", output, size)
        return int(output[0])

    def allocate_pinned(self, size: int) -> Address:
        return self.make("MemHostAlloc", size, _MAPPED)

    def allocate_managed(self, size: int) -> Address:
        return self.make("MemAllocManaged", size, _ATTACH_GLOBAL)

    def free(self, memory: Address, stream: Stream | None = None) -> None:
        self.call_on(stream, "MemFree", memory)

    def copy(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        self.call_on(stream, "Memcpy", to, source, size, *self._DIRECTION)

    def copy_to_peer(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        """From device 0 to device 1."""
        self.call_on(stream, "MemcpyPeer", to, self._context(1), source, self._context(0), size)

    def copy_as_batch(self, to: Address, source: Address, size: int, stream: Stream) -> None:
        """A batch of one copy, which reads its source in stream order."""
        copies, failed = (_words(to), _words(source), _words(size), 1), _words(0)
        self.call("MemcpyBatchAsync", *copies, *self._IN_STREAM_ORDER, failed, stream)

    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None:
        self.call_on(stream, "MemsetD8", to, value, size)

    def use_device(self, device: int) -> None:
        self.call("CtxSetCurrent", self._context(device))

    def capture(self, stream: Stream, calls: Callable[[], object]) -> Graph:
        graph = _words(0)
        self.call("StreamBeginCapture", stream, _RELAXED_CAPTURE)
        calls()
        self.call("StreamEndCapture", stream, graph)
        return int(graph[0])

    def launch(self, executable: Executable, stream: Stream) -> None:
        self.call("GraphLaunch", executable, stream)

    def update(self, executable: Executable, graph: Graph) -> None:
        """CUDA writes its result to the first output alone, and HIP to both."""
        self.call("GraphExecUpdate", executable, graph, _words(count=3), _words(0))

    @abstractmethod
    def driver_version(self) -> str: ...

    @abstractmethod
    def _context(self, device: int) -> int:
        """What stands for a device, in the calls that take a context in CUDA."""

    @abstractmethod
    def _find(self, symbol: str) -> Address:
        """Returns the function, or 0."""

    @abstractmethod
    def _error_name(self, status: int) -> bytes | None: ...

    def _symbol(self, name: str) -> str:
        return self._PREFIX + self._RENAMED.get(name, name)

    def _require(self, name: str) -> Address:
        if function := self._find(self._symbol(name)):
            return function
        raise OldDriverError(f"this driver has no {self._symbol(name)}")

    def _status(self, name: str, *arguments: Argument) -> int:
        return _invoke(self._require(name), *arguments)

    def _check(self, name: str, status: int) -> None:
        if status == _NO_DEVICE:
            raise NoGpuError("the driver finds none")
        if status != 0:
            error = (self._error_name(status) or b"").decode(errors="replace")
            raise CallError(f"{self._symbol(name)} answered {error or status}")


class Cuda(Gpu):
    _PREFIX = "cu"
    _IN_STREAM_ORDER = _words(1, count=3), _words(0), 1
    _LEGACY_VARIANT, _PER_THREAD_VARIANT = 1, 2
    _COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76

    def __init__(self) -> None:
        driver = _open_first(["libcuda.so.1"], "no NVIDIA driver could be loaded")
        self._look_up = address_in(driver, "cuGetProcAddress_v2")
        if not self._look_up:
            raise CallError("this driver is older than CUDA 12")
        self.call("Init", 0)

    def driver_version(self) -> str:
        major, rest = divmod(self.make("DriverGetVersion"), 1000)
        return f"{major}.{rest // 10}"

    def is_shared(self) -> bool:
        devices = range(self.device_count())
        return not any(self.make("DeviceGetAttribute", self._COMPUTE_MODE, one) for one in devices)

    def compute_capability(self, device: int) -> int:
        """Such as 90 for 9.0."""
        major = self.make("DeviceGetAttribute", self._MAJOR, device)
        return 10 * major + self.make("DeviceGetAttribute", self._MINOR, device)

    def _context(self, device: int) -> int:
        return self.make("DevicePrimaryCtxRetain", device)

    def _find(self, symbol: str) -> Address:
        """Asks for the function as it was in CUDA 12.0, or in the release that brought it."""
        name, is_per_thread, _ = symbol.partition("_ptsz")
        version = 12080 if name == "cuMemcpyBatchAsync" else 12000
        variant = self._PER_THREAD_VARIANT if is_per_thread else self._LEGACY_VARIANT
        function, outcome = _words(0), _words(0)
        _invoke(self._look_up, name.encode(), function, version, variant, outcome)
        return int(function[0])

    def _error_name(self, status: int) -> bytes | None:
        name = _words(0)
        self._status("GetErrorName", status, name)
        return ctypes.c_char_p(name[0]).value


class Hip(Gpu):
    _PREFIX = "hip"
    _RENAMED: ClassVar = {
        "DeviceGetCount": "GetDeviceCount",
        "CtxSetCurrent": "SetDevice",
        "CtxSynchronize": "DeviceSynchronize",
        "EventCreate": "EventCreateWithFlags",
        "MemAlloc": "Malloc",
        "MemAllocAsync": "MallocAsync",
        "MemAllocManaged": "MallocManaged",
        "MemHostAlloc": "HostMalloc",
        "MemHostGetDevicePointer": "HostGetDevicePointer",
        "MemFree": "Free",
        "MemFreeAsync": "FreeAsync",
        "MemFreeHost": "HostFree",
        "MemsetD8": "Memset",
        "MemsetD8Async": "MemsetAsync",
        PER_THREAD_FILL: "MemsetAsync_spt",
    }
    _DIRECTION = (4,)  # hipMemcpyDefault
    _IN_STREAM_ORDER = 0, _words(0), 0

    def __init__(self) -> None:
        names = [f"libamdhip64.so{version}" for version in (".7", ".6", ".5", "")]
        names.append(f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/libamdhip64.so")
        self._library = _open_first(names, "ROCm's libamdhip64.so could not be loaded")

    def driver_version(self) -> str:
        major, rest = divmod(self.make("RuntimeGetVersion"), 10_000_000)
        return "{}.{}.{}".format(major, *divmod(rest, 100_000))

    def explicit_legacy(self) -> Stream:
        """ROCm 6.2 has the handle, and brought this function. Older ones may crash on it."""
        self._require("GetFuncBySymbol")
        return _EXPLICIT_LEGACY

    def _context(self, device: int) -> int:
        return device

    def _find(self, symbol: str) -> Address:
        return address_in(self._library, symbol)

    def _error_name(self, status: int) -> bytes | None:
        name_of = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(self._require("GetErrorName"))
        return bytes(name_of(status))


GPUS: dict[str, type[Gpu]] = {"cuda": Cuda, "hip": Hip}


def absence_of(runtime: str) -> str | None:
    """Why there is no GPU of that runtime, if there is none. Call it in a child."""
    try:
        return None if GPUS[runtime]().device_count() else "the driver finds none"
    except NoGpuError as error:
        return str(error)
