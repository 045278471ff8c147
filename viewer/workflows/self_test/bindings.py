"""One spelling for CUDA's driver and HIP, through ctypes. Handles and addresses are integers."""

import ctypes
import os
from abc import ABC, abstractmethod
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


def _exported(library: ctypes.CDLL, name: str) -> Address:
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


class Gpu(ABC):
    """What the two APIs have in common, apart from their prefix."""

    _prefix: ClassVar[str]

    def call(self, name: str, *arguments: Argument) -> None:
        self._check(name, self._status(name, *arguments))

    def make(self, name: str, *arguments: Argument) -> int:
        """Returns what the call writes through its first parameter."""
        output = _words(0)
        self.call(name, output, *arguments)
        return int(output[0])

    def device_name(self, device: int) -> str:
        name = ctypes.create_string_buffer(_NAME_SIZE)
        self.call("DeviceGetName", name, _NAME_SIZE, device)
        return name.value.decode(errors="replace")

    def is_done(self, kind: str, handle: Stream | Event) -> bool:
        """`kind` is Stream or Event."""
        status = self._status(f"{kind}Query", handle)
        if status != _NOT_READY:
            self._check(f"{kind}Query", status)
        return status == 0

    def new_stream(self, blocking: bool) -> Stream:
        return self.make("StreamCreateWithPriority", int(not blocking), 0)

    def explicit_legacy(self) -> Stream:
        return _EXPLICIT_LEGACY

    def wait(self, stream: Stream) -> None:
        self.call("StreamSynchronize", stream)

    def record(self, event: Event, stream: Stream) -> None:
        self.call("EventRecord", event, stream)

    def follow(self, stream: Stream, event: Event, external: bool = False) -> None:
        self.call("StreamWaitEvent", stream, event, int(external))

    def call_back(self, stream: Stream, function: Address, argument: int) -> None:
        """Queues a C function. One in Python would need the interpreter's lock."""
        self.call("LaunchHostFunc", stream, function, argument)

    def begin_capture(self, stream: Stream) -> None:
        self.call("StreamBeginCapture", stream, _RELAXED_CAPTURE)

    def end_capture(self, stream: Stream) -> Graph:
        graph = _words(0)
        self.call("StreamEndCapture", stream, graph)
        return int(graph[0])

    def instantiate(self, graph: Graph) -> Executable:
        return self.make("GraphInstantiateWithFlags", graph, 0)

    def launch(self, executable: Executable, stream: Stream) -> None:
        self.call("GraphLaunch", executable, stream)

    @abstractmethod
    def device_count(self) -> int: ...
    @abstractmethod
    def driver_version(self) -> str: ...
    @abstractmethod
    def is_shared(self) -> bool:
        """Whether several processes may use the GPUs at a time."""

    @abstractmethod
    def use_device(self, device: int) -> None: ...
    @abstractmethod
    def wait_for_device(self) -> None: ...
    @abstractmethod
    def new_event(self) -> Event: ...
    @abstractmethod
    def update(self, executable: Executable, graph: Graph) -> None: ...

    @abstractmethod
    def allocate(self, size: int, stream: Stream | None = None) -> Address: ...
    @abstractmethod
    def allocate_pinned(self, size: int) -> Address: ...
    @abstractmethod
    def allocate_managed(self, size: int) -> Address: ...
    @abstractmethod
    def device_pointer(self, pinned: Address) -> Address: ...
    @abstractmethod
    def free(self, memory: Address, stream: Stream | None = None) -> None: ...
    @abstractmethod
    def free_pinned(self, memory: Address) -> None: ...

    @abstractmethod
    def copy(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        """Without a stream, this and the next two are the calls without "Async"."""

    @abstractmethod
    def copy_to_peer(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        """From device 0 to device 1."""

    @abstractmethod
    def copy_as_batch(self, to: Address, source: Address, size: int, stream: Stream) -> None:
        """A batch of one copy, which reads its source in stream order."""

    @abstractmethod
    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None: ...
    @abstractmethod
    def fill_per_thread(self, to: Address, value: int, size: int) -> None:
        """The per-thread variant of the asynchronous memset, on stream 0."""

    @abstractmethod
    def _find(self, name: str) -> Address:
        """The function of that name, without its prefix, or 0."""

    @abstractmethod
    def _error_name(self, status: int) -> bytes | None: ...

    def _status(self, name: str, *arguments: Argument) -> int:
        return _invoke(self._require(name, self._find(name)), *arguments)

    def _require(self, name: str, function: Address) -> Address:
        if not function:
            raise OldDriverError(f"this driver has no {self._prefix}{name}")
        return function

    def _check(self, name: str, status: int) -> None:
        if status == _NO_DEVICE:
            raise NoGpuError("the driver finds none")
        if status != 0:
            error = (self._error_name(status) or b"").decode(errors="replace")
            raise CallError(f"{self._prefix}{name} answered {error or status}")

    def _either(self, name: str, *arguments: Argument, stream: Stream | None) -> None:
        if stream is None:
            self.call(name, *arguments)
        else:
            self.call(f"{name}Async", *arguments, stream)

    def _allocate(self, name: str, size: int, stream: Stream | None) -> Address:
        return self.make(name, size) if stream is None else self.make(f"{name}Async", size, stream)


class Cuda(Gpu):
    _prefix = "cu"
    _VERSION, _BATCH_VERSION = 12000, 12080
    """A function is asked for as it was in a release."""
    _LEGACY_VARIANT, _PER_THREAD_VARIANT = 1, 2
    _COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76

    def __init__(self) -> None:
        driver = _open_first(["libcuda.so.1"], "no NVIDIA driver could be loaded")
        self._look_up = _exported(driver, "cuGetProcAddress_v2")
        if not self._look_up:
            raise CallError("this driver is older than CUDA 12")
        self.call("Init", 0)

    def device_count(self) -> int:
        return self.make("DeviceGetCount")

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

    def use_device(self, device: int) -> None:
        self.call("CtxSetCurrent", self._context(device))

    def wait_for_device(self) -> None:
        self.call("CtxSynchronize")

    def new_event(self) -> Event:
        return self.make("EventCreate", _DISABLE_TIMING)

    def update(self, executable: Executable, graph: Graph) -> None:
        result = _words(count=3)
        self.call("GraphExecUpdate", executable, graph, result)

    def allocate(self, size: int, stream: Stream | None = None) -> Address:
        return self._allocate("MemAlloc", size, stream)

    def allocate_pinned(self, size: int) -> Address:
        return self.make("MemHostAlloc", size, _MAPPED)

    def allocate_managed(self, size: int) -> Address:
        return self.make("MemAllocManaged", size, _ATTACH_GLOBAL)

    def device_pointer(self, pinned: Address) -> Address:
        return self.make("MemHostGetDevicePointer", pinned, 0)

    def free(self, memory: Address, stream: Stream | None = None) -> None:
        self._either("MemFree", memory, stream=stream)

    def free_pinned(self, memory: Address) -> None:
        self.call("MemFreeHost", memory)

    def copy(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        self._either("Memcpy", to, source, size, stream=stream)

    def copy_to_peer(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        far, near = self._context(1), self._context(0)
        self._either("MemcpyPeer", to, far, source, near, size, stream=stream)

    def copy_as_batch(self, to: Address, source: Address, size: int, stream: Stream) -> None:
        name, in_stream_order = "MemcpyBatchAsync", _words(1, count=3)
        function = self._require(name, self._find(name, version=self._BATCH_VERSION))
        copies = _words(to), _words(source), _words(size), 1
        attributes, failed = (in_stream_order, _words(0), 1), _words(0)
        self._check(name, _invoke(function, *copies, *attributes, failed, stream))

    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None:
        self._either("MemsetD8", to, value, size, stream=stream)

    def fill_per_thread(self, to: Address, value: int, size: int) -> None:
        function = self._find("MemsetD8Async", self._PER_THREAD_VARIANT)
        self._check("MemsetD8Async", _invoke(function, to, value, size, 0))

    def _context(self, device: int) -> int:
        return self.make("DevicePrimaryCtxRetain", device)

    def _find(self, name: str, variant: int = _LEGACY_VARIANT, version: int = _VERSION) -> Address:
        function, outcome = _words(0), _words(0)
        _invoke(self._look_up, f"cu{name}".encode(), function, version, variant, outcome)
        return int(function[0])

    def _error_name(self, status: int) -> bytes | None:
        name = _words(0)
        self._status("GetErrorName", status, name)
        return ctypes.c_char_p(name[0]).value


class Hip(Gpu):
    _prefix = "hip"
    _INFERRED_DIRECTION = 4

    def __init__(self) -> None:
        names = [f"libamdhip64.so{version}" for version in (".7", ".6", ".5", "")]
        names.append(f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/libamdhip64.so")
        self._library = _open_first(names, "ROCm's libamdhip64.so could not be loaded")

    def device_count(self) -> int:
        return self.make("GetDeviceCount")

    def driver_version(self) -> str:
        major, rest = divmod(self.make("RuntimeGetVersion"), 10_000_000)
        return "{}.{}.{}".format(major, *divmod(rest, 100_000))

    def is_shared(self) -> bool:
        return True

    def explicit_legacy(self) -> Stream:
        """ROCm 6.2 has the handle, and brought this function. Older ones may crash on it."""
        self._require("GetFuncBySymbol", self._find("GetFuncBySymbol"))
        return _EXPLICIT_LEGACY

    def use_device(self, device: int) -> None:
        self.call("SetDevice", device)

    def wait_for_device(self) -> None:
        self.call("DeviceSynchronize")

    def new_event(self) -> Event:
        return self.make("EventCreateWithFlags", _DISABLE_TIMING)

    def update(self, executable: Executable, graph: Graph) -> None:
        culprit, result = _words(0), _words(0)
        self.call("GraphExecUpdate", executable, graph, culprit, result)

    def allocate(self, size: int, stream: Stream | None = None) -> Address:
        return self._allocate("Malloc", size, stream)

    def allocate_pinned(self, size: int) -> Address:
        return self.make("HostMalloc", size, _MAPPED)

    def allocate_managed(self, size: int) -> Address:
        return self.make("MallocManaged", size, _ATTACH_GLOBAL)

    def device_pointer(self, pinned: Address) -> Address:
        return self.make("HostGetDevicePointer", pinned, 0)

    def free(self, memory: Address, stream: Stream | None = None) -> None:
        self._either("Free", memory, stream=stream)

    def free_pinned(self, memory: Address) -> None:
        self.call("HostFree", memory)

    def copy(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        self._either("Memcpy", to, source, size, self._INFERRED_DIRECTION, stream=stream)

    def copy_to_peer(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        self._either("MemcpyPeer", to, 1, source, 0, size, stream=stream)

    def copy_as_batch(self, to: Address, source: Address, size: int, stream: Stream) -> None:
        copies = _words(to), _words(source), _words(size), 1
        no_attributes, failed = (0, _words(0), 0), _words(0)
        self.call("MemcpyBatchAsync", *copies, *no_attributes, failed, stream)

    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None:
        self._either("Memset", to, value, size, stream=stream)

    def fill_per_thread(self, to: Address, value: int, size: int) -> None:
        self.call("MemsetAsync_spt", to, value, size, 0)

    def _find(self, name: str) -> Address:
        return _exported(self._library, f"hip{name}")

    def _error_name(self, status: int) -> bytes | None:
        name_of = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(self._find("GetErrorName"))
        return bytes(name_of(status))


GPUS: dict[str, type[Gpu]] = {"cuda": Cuda, "hip": Hip}


def absence_of(runtime: str) -> str | None:
    """Why there is no GPU of that runtime, if there is none. Call it in a child."""
    try:
        return None if GPUS[runtime]().device_count() else "the driver finds none"
    except NoGpuError as error:
        return str(error)
