"""The memory and streams that a pair races on, and the means to see what the driver did."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .bindings import PER_THREAD, Address, Executable, Gpu, Stream, address_in

# Drivers take short cuts with smaller transfers.
SIZE = 256 << 10
EARLY, LATE = 1, 2
"""What a pair's earlier and later access write. Other memory holds zeros."""

_LIBC = ctypes.CDLL(None)
_LIBC.valloc.restype = ctypes.c_void_p


def libc_function(name: str) -> Address:
    return address_in(_LIBC, name)


class Expected(NamedTuple):
    """What device memory holds in the end, if the two accesses took place in program order."""

    memory: Address
    value: int


class Seen(NamedTuple):
    in_order: bool
    """Whether the bytes are the expected ones."""
    host_waited: bool
    """Whether the hold was over when the program had made its last call."""


class Rig:
    """A pair's streams and memory. All are made at the start, since an allocation may wait."""

    def __init__(self, gpu: Gpu, fixed: bool, devices: int, hold_seconds: float = 0) -> None:
        self.gpu, self.fixed = gpu, fixed
        self._devices, self._hold_seconds = devices, hold_seconds
        self._streams: list[Stream] = []
        self._held: Stream | None = None
        if devices > 1:
            with self.on_device(1):
                self.remote, self.remote_blocking = self._device(0), self._stream(blocking=True)
        gpu.use_device(0)
        self.one, self.two = self._stream(blocking=False), self._stream(blocking=False)
        self.blocking = self._stream(blocking=True)
        self.other_blocking = self._stream(blocking=True)
        self.event, self._hold_end = gpu.new_event(), gpu.new_event()

        self.device, self.staging = self._device(0), self._pinned(EARLY)
        """The two that `upload` uses. The others are sources and targets for any other call."""
        self.device_source, self.device_target = self._device(EARLY), self._device(0)
        self.pinned_source, self.pinned_target = self._pinned(EARLY), self._pinned(0)
        self.pageable_source, self.pageable_target = self._pageable(EARLY), self._pageable(0)

    def hold(self, stream: Stream, captured: bool = False) -> None:
        """Keeps the stream's next work back for a while, in a run that observes the driver."""
        if self._hold_seconds:
            self.gpu.call_back(stream, libc_function("usleep"), int(self._hold_seconds * 1e6))
            if not captured:
                self.gpu.record(self._hold_end, stream)
                self._held = stream

    def upload(self, stream: Stream) -> None:
        """An earlier access, for `store` to race with."""
        self.hold(stream)
        self.copy(self.device, self.staging, stream)

    def store(self, memory: Address | None = None) -> Expected:
        ctypes.memset(memory or self.staging, LATE, SIZE)
        return Expected(self.device, EARLY)

    def write(self, stream: Stream) -> None:
        """An earlier access, for `overwrite` to race with."""
        self.hold(stream)
        self.fill(self.device, EARLY, stream)

    def overwrite(self, stream: Stream) -> Expected:
        self.fill(self.device, LATE, stream)
        return Expected(self.device, LATE)

    def read(self, memory: Address, stream: Stream) -> Expected:
        """A later access, to memory that earlier work fills."""
        self.copy(self.device, memory, stream)
        return Expected(self.device, EARLY)

    def copy(self, to: Address, source: Address, stream: Stream | None) -> None:
        self.gpu.copy(to, source, SIZE, stream)

    def fill(self, to: Address, value: int, stream: Stream | None) -> None:
        self.gpu.fill(to, value, SIZE, stream)

    def wait_if_fixed(self, stream: Stream) -> None:
        if self.fixed:
            self.gpu.wait(stream)

    def order(self, first: Stream, second: Stream) -> None:
        self.gpu.record(self.event, first)
        self.gpu.follow(second, self.event)

    def destroy(self, stream: Stream) -> None:
        self._streams = [one for one in self._streams if one != stream]
        self.gpu.call("StreamDestroy", stream)

    def executable(self, calls: Callable[[], object]) -> Executable:
        """Captures the calls on stream `one`, and instantiates their graph."""
        return self.gpu.make("GraphInstantiateWithFlags", self.gpu.capture(self.one, calls), 0)

    @contextmanager
    def on_device(self, device: int) -> Iterator[None]:
        self.gpu.use_device(device)
        yield
        self.gpu.use_device(0)

    def finish(self, expected: Expected | None) -> Seen | None:
        host_waited = self._held is not None and self.gpu.is_done("Event", self._hold_end)
        # A stand-in runs work when it is waited for, so the held stream comes last.
        for stream in [*self._streams, PER_THREAD]:
            if stream != self._held:
                self.gpu.wait(stream)
        for device in range(self._devices):
            with self.on_device(device):
                self.gpu.wait_for_device()
        for stream in self._streams:
            self.destroy(stream)
        return Seen(self._holds(expected), host_waited) if expected else None

    def _holds(self, expected: Expected) -> bool:
        result = self._pageable(0)
        self.copy(result, expected.memory, None)
        return ctypes.string_at(result, SIZE) == bytes([expected.value]) * SIZE

    def _stream(self, blocking: bool) -> Stream:
        self._streams.append(self.gpu.new_stream(blocking))
        return self._streams[-1]

    def _device(self, value: int) -> Address:
        memory = self.gpu.allocate(2 * SIZE)  # Room for a transfer that starts inside it.
        self.gpu.fill(memory, value, 2 * SIZE, None)
        self.gpu.wait_for_device()
        return memory

    def _pinned(self, value: int) -> Address:
        return ctypes.memset(self.gpu.allocate_pinned(SIZE), value, SIZE)

    def _pageable(self, value: int) -> Address:
        return ctypes.memset(_LIBC.valloc(SIZE), value, SIZE)
