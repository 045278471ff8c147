"""One spelling for cuda-python and hip-python. Every address is an integer."""

import ctypes
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ...tracer.doctor.gpus import import_bindings

Address = int
Stream = Any
Event = Any
Graph = Any
Executable = Any

LEGACY: Stream = 0
PER_THREAD: Stream = 2

_NOT_READY = 600
_DISABLE_TIMING = 2
_MAPPED = 2
_ATTACH_GLOBAL = 1
_RELAXED_CAPTURE = 2
_NAME_SIZE = 256


class CallError(Exception):
    """The driver turned a call down."""


class Gpu(ABC):
    """What the two bindings have in common, apart from their prefix."""

    _prefix: ClassVar[str]
    _api: Any

    def call(self, name: str, *arguments: Any) -> Any:
        """Both bindings return a status, and then the call's outputs."""
        status, *outputs = getattr(self._api, self._prefix + name)(*arguments)
        if status != 0:
            raise CallError(f"{self._prefix}{name} answered {status.name}")
        return outputs[0] if outputs else None

    def device_name(self, device: int) -> str:
        name = bytes(self.call("DeviceGetName", _NAME_SIZE, device))
        return name.partition(b"\0")[0].decode(errors="replace")

    def is_done(self, kind: str, handle: Stream | Event) -> bool:
        """`kind` is Stream or Event."""
        (status,) = getattr(self._api, f"{self._prefix}{kind}Query")(handle)
        if status not in (0, _NOT_READY):
            raise CallError(f"{self._prefix}{kind}Query answered {status.name}")
        return bool(status == 0)

    def new_stream(self, blocking: bool) -> Stream:
        return self.call("StreamCreateWithPriority", int(not blocking), 0)

    def wait(self, stream: Stream) -> None:
        self.call("StreamSynchronize", stream)

    def record(self, event: Event, stream: Stream) -> None:
        self.call("EventRecord", event, stream)

    def follow(self, stream: Stream, event: Event, external: bool = False) -> None:
        self.call("StreamWaitEvent", stream, event, int(external))

    def launch(self, executable: Executable, stream: Stream) -> None:
        self.call("GraphLaunch", executable, stream)

    @abstractmethod
    def device_count(self) -> int: ...
    @abstractmethod
    def driver_version(self) -> str: ...
    @abstractmethod
    def use_device(self, device: int) -> None: ...
    @abstractmethod
    def wait_for_device(self) -> None: ...
    @abstractmethod
    def new_event(self) -> Event: ...
    @abstractmethod
    def begin_capture(self, stream: Stream) -> None: ...
    @abstractmethod
    def instantiate(self, graph: Graph) -> Executable: ...
    @abstractmethod
    def update(self, executable: Executable, graph: Graph) -> None: ...
    @abstractmethod
    def call_back(self, stream: Stream, function: Address, argument: int) -> None:
        """Queues a C function. One in Python would need the interpreter's lock."""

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
    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None: ...
    @abstractmethod
    def fill_per_thread(self, to: Address, value: int, size: int) -> None:
        """The per-thread variant of the asynchronous memset, on stream 0."""

    def _either(self, name: str, *arguments: Any, stream: Stream | None) -> Any:
        if stream is None:
            return self.call(name, *arguments)
        return self.call(f"{name}Async", *arguments, stream)


class Cuda(Gpu):
    _prefix = "cu"

    def __init__(self) -> None:
        os.environ.pop("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", None)
        self._api = import_bindings("cuda")
        self.call("Init", 0)

    def device_count(self) -> int:
        return int(self.call("DeviceGetCount"))

    def driver_version(self) -> str:
        major, rest = divmod(self.call("DriverGetVersion"), 1000)
        return f"{major}.{rest // 10}"

    def use_device(self, device: int) -> None:
        self.call("CtxSetCurrent", self._context(device))

    def wait_for_device(self) -> None:
        self.call("CtxSynchronize")

    def new_event(self) -> Event:
        return self.call("EventCreate", _DISABLE_TIMING)

    def begin_capture(self, stream: Stream) -> None:
        self.call("StreamBeginCapture", stream, self._api.CUstreamCaptureMode(_RELAXED_CAPTURE))

    def instantiate(self, graph: Graph) -> Executable:
        return self.call("GraphInstantiate", graph, 0)

    def update(self, executable: Executable, graph: Graph) -> None:
        self.call("GraphExecUpdate", executable, graph)

    def call_back(self, stream: Stream, function: Address, argument: int) -> None:
        # cuda-python would take the interpreter's lock around the function.
        self._call_directly("cuLaunchHostFunc", int(stream), function, argument)

    def allocate(self, size: int, stream: Stream | None = None) -> Address:
        return int(self._either("MemAlloc", size, stream=stream))

    def allocate_pinned(self, size: int) -> Address:
        return int(self.call("MemHostAlloc", size, _MAPPED))

    def allocate_managed(self, size: int) -> Address:
        return int(self.call("MemAllocManaged", size, _ATTACH_GLOBAL))

    def device_pointer(self, pinned: Address) -> Address:
        return int(self.call("MemHostGetDevicePointer", pinned, 0))

    def free(self, memory: Address, stream: Stream | None = None) -> None:
        self._either("MemFree", memory, stream=stream)

    def free_pinned(self, memory: Address) -> None:
        self.call("MemFreeHost", memory)

    def copy(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        self._either("Memcpy", to, source, size, stream=stream)

    def copy_to_peer(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        far, near = self._context(1), self._context(0)
        self._either("MemcpyPeer", to, far, source, near, size, stream=stream)

    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None:
        self._either("MemsetD8", to, value, size, stream=stream)

    def fill_per_thread(self, to: Address, value: int, size: int) -> None:
        self._call_directly("cuMemsetD8Async", to, value, size, 0, per_thread=True)

    def _context(self, device: int) -> Any:
        return self.call("DevicePrimaryCtxRetain", device)

    def _call_directly(self, name: str, *words: int, per_thread: bool = False) -> None:
        flags = self._api.CUdriverProcAddress_flags
        flag = (
            flags.CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
            if per_thread
            else flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
        )
        address = int(self.call("GetProcAddress", name.encode(), 12000, int(flag)))
        signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * len(words))
        if status := signature(address)(*words):
            raise CallError(f"{name} answered {self._api.CUresult(status).name}")


class Hip(Gpu):
    _prefix = "hip"

    def __init__(self) -> None:
        self._api = import_bindings("hip")

    def device_count(self) -> int:
        return int(self.call("GetDeviceCount"))

    def driver_version(self) -> str:
        major, rest = divmod(self.call("RuntimeGetVersion"), 10_000_000)
        return "{}.{}.{}".format(major, *divmod(rest, 100_000))

    def use_device(self, device: int) -> None:
        self.call("SetDevice", device)

    def wait_for_device(self) -> None:
        self.call("DeviceSynchronize")

    def new_event(self) -> Event:
        return self.call("EventCreateWithFlags", _DISABLE_TIMING)

    def begin_capture(self, stream: Stream) -> None:
        self.call("StreamBeginCapture", stream, self._api.hipStreamCaptureMode(_RELAXED_CAPTURE))

    def instantiate(self, graph: Graph) -> Executable:
        return self.call("GraphInstantiateWithFlags", graph, 0)

    def update(self, executable: Executable, graph: Graph) -> None:
        culprit = ctypes.c_void_p()
        try:
            self.call("GraphExecUpdate", executable, graph, ctypes.addressof(culprit))
        except TypeError:  # Older releases return the node instead.
            self.call("GraphExecUpdate", executable, graph)

    def call_back(self, stream: Stream, function: Address, argument: int) -> None:
        self.call("LaunchHostFunc", stream, function, argument)

    def allocate(self, size: int, stream: Stream | None = None) -> Address:
        return int(self._either("Malloc", size, stream=stream))

    def allocate_pinned(self, size: int) -> Address:
        return int(self.call("HostMalloc", size, _MAPPED))

    def allocate_managed(self, size: int) -> Address:
        return int(self.call("MallocManaged", size, _ATTACH_GLOBAL))

    def device_pointer(self, pinned: Address) -> Address:
        return int(self.call("HostGetDevicePointer", pinned, 0))

    def free(self, memory: Address, stream: Stream | None = None) -> None:
        self._either("Free", memory, stream=stream)

    def free_pinned(self, memory: Address) -> None:
        self.call("HostFree", memory)

    def copy(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        inferred = self._api.hipMemcpyKind.hipMemcpyDefault
        self._either("Memcpy", to, source, size, inferred, stream=stream)

    def copy_to_peer(self, to: Address, source: Address, size: int, stream: Stream | None) -> None:
        self._either("MemcpyPeer", to, 1, source, 0, size, stream=stream)

    def fill(self, to: Address, value: int, size: int, stream: Stream | None) -> None:
        self._either("Memset", to, value, size, stream=stream)

    def fill_per_thread(self, to: Address, value: int, size: int) -> None:
        self.call("MemsetAsync_spt", to, value, size, 0)


GPUS: dict[str, type[Gpu]] = {"cuda": Cuda, "hip": Hip}
