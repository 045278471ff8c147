"""Applies the rules of CUDA and HIP to the order of one process."""

from collections import defaultdict

from ...tracer.trace.events import (
    NO_ACCESSES,
    QUEUED_WORK,
    Call,
    Event,
    EventId,
    Footprint,
    Layer,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)
from ..core.clocks import Mark
from ..core.order import Order
from ..core.overlaps import split_pageable
from .runtimes import RULES, OnReturn, rule_of

_BLOCKING = (QueueKind.BLOCKING, QueueKind.PER_THREAD)
# ROCm 6 adds no implicit edge for a stream's wait for an event.
_TAKES_A_PLACE: dict[str, frozenset[Operation]] = {
    Layer.CUDA: QUEUED_WORK | {Operation.EVENT_RECORD, Operation.EVENT_WAIT},
    Layer.HIP: QUEUED_WORK | {Operation.EVENT_RECORD},
}
_KERNEL = Operation.KERNEL_LAUNCH
_SWEEP_INTERVAL = 64
# Looking a member up in its enumeration is slow enough to show in a profile.
_LEGACY, _BACKEND, _CUDA = QueueKind.LEGACY, QueueKind.BACKEND, Layer.CUDA
_DEVICE_SYNCHRONIZE, _MEMCPY_PEER = Operation.DEVICE_SYNCHRONIZE, Operation.MEMCPY_PEER
_FREE_ASYNC = Operation.BUFFER_FREE_ASYNC
_OWN_RULES = frozenset(Operation) - QUEUED_WORK | {
    Operation.GRAPH_REPLAY,
    Operation.BUFFER_FREE_ASYNC,
}
_STAGED = (OnReturn.STAGED, OnReturn.STAGED_AFTER_STREAM)
_DRAINS_FIRST, _COMPLETE = OnReturn.STAGED_AFTER_STREAM, OnReturn.COMPLETE


def _is_ordinary_free(event: Event) -> bool:
    """HIP frees in stream order only what was allocated so."""
    return (
        event.operation is _FREE_ASYNC
        and event.call is not None
        and event.call.layer is not _CUDA
        and event.buffer is not None
        and not event.buffer.pooled
    )


def _takes_a_place(event: Event, stream: Queue) -> bool:
    """Whether the call puts anything into its stream. A wait by the host does not."""
    operations = _TAKES_A_PLACE.get(stream.backend, QUEUED_WORK)
    return event.operation in operations and not _is_ordinary_free(event)


class _Device:
    def __init__(self) -> None:
        self.streams: dict[Queue, EventId] = {}
        """Each with its first event."""
        self.legacy: Queue | None = None
        self.last_on_legacy: EventId = 0
        self.peer_copies: dict[Queue, Mark] = {}
        """Of the peer copies that later work has to follow, the last that each stream made."""

    def blocking_streams(self) -> list[Queue]:
        return [stream for stream in self.streams if stream.kind in _BLOCKING]

    def is_held_back(self, stream: Queue, peer_copy: Mark, takes_a_place: bool) -> bool:
        """Whether a call on the stream comes behind the copy, which is work of the legacy one."""
        if stream.kind is _LEGACY:
            return True
        if stream.backend != _CUDA:
            return takes_a_place and stream.kind in _BLOCKING
        was_made_before = self.streams[stream] <= peer_copy.event.id
        return takes_a_place or (stream.kind in _BLOCKING and was_made_before)


class Streams:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._devices: dict[str, _Device] = defaultdict(_Device)
        self._last_launches: dict[int | None, Mark] = {}
        self._sweep_at = _SWEEP_INTERVAL
        self.independent: set[Queue] = set()
        """The queues for which `enter` has nothing more to do."""

    def enter(self, event: Event, stream: Queue) -> None:
        """Adds the edges that a call on a stream has without asking for them."""
        if stream.kind is _BACKEND:
            self.independent.add(stream)
            return
        order, device = self._order, self._devices[stream.device]
        device.streams.setdefault(stream, event.id)
        if stream.kind is _LEGACY:
            if device.legacy is None:
                self.independent.clear()
            device.legacy = stream
        elif not device.peer_copies and not (stream.kind in _BLOCKING and device.legacy):
            self.independent.add(stream)
        takes_a_place = _takes_a_place(event, stream)
        for copy in device.peer_copies.values():
            if device.is_held_back(stream, copy, takes_a_place):
                order.queue_waits(stream, copy, event, "peer-copy")
        if takes_a_place and stream.kind is _LEGACY:
            device.last_on_legacy = event.id
            for other in device.blocking_streams():
                order.follow(stream, other, event, "legacy-stream")
        elif takes_a_place and stream.kind in _BLOCKING and device.legacy:
            order.follow(stream, device.legacy, event, "legacy-stream")

    def covered_by(self, wait: Event, queue: Queue) -> list[Queue]:
        """The streams whose work a wait that names this one waits for."""
        if queue.kind is _BACKEND:
            return [queue]
        device = self._devices[queue.device]
        if wait.operation is _DEVICE_SYNCHRONIZE:
            return list(device.streams)
        if queue.kind is _LEGACY:
            only_last_command = wait.call and wait.call.operation is Operation.EVENT_SYNCHRONIZE
            return [queue] if only_last_command else [queue, *device.blocking_streams()]
        # Work on the legacy stream makes the blocking streams that exist by then wait for it.
        if queue.kind in _BLOCKING and queue.backend == _CUDA and device.legacy:
            is_waiting = device.streams.get(queue, wait.id) < device.last_on_legacy
            return [queue, device.legacy] if is_waiting else [queue]
        return [queue]

    def perform(self, event: Event, stream: Queue, call: Call) -> None:
        footprint = event.footprint or NO_ACCESSES
        if event.operation in _OWN_RULES:
            self._perform_special(event, stream, call, footprint)
        elif call.operation is _KERNEL:
            self._order.submit(event, stream, footprint)
        elif call.operation is _MEMCPY_PEER:
            self._copy_to_peer(event, stream, footprint, call.layer is _CUDA)
        else:
            self._transfer(event, stream, call, footprint)

    def forget(self, closed: list[Queue]) -> None:
        for stream in closed:
            self.independent.discard(stream)
            self._devices[stream.device].streams.pop(stream, None)

    def _perform_special(
        self, event: Event, stream: Queue, call: Call, footprint: Footprint
    ) -> None:
        order, on_cuda = self._order, call.layer is _CUDA
        match event.operation:
            case Operation.QUEUE_FREE:
                self._destroy(event, stream, waits=not on_cuda)
            case Operation.GRAPH_REPLAY_END if on_cuda:
                self._note_launch(event, stream)
            case Operation.GRAPH_REPLAY if event.gpu_event in self._last_launches:
                order.queue_waits(
                    stream, self._last_launches[event.gpu_event], event, "graph-launch"
                )
                order.submit(event, stream, footprint)
            case Operation.BUFFER_FREE_ASYNC if _is_ordinary_free(event):
                self.wait_before_free(event, stream)
                order.run_on_host(event, footprint)
            case _ if event.operation in QUEUED_WORK:
                self._transfer(event, stream, call, footprint)

    def wait_before_free(self, event: Event, current: Queue) -> None:
        """`current` is a stream of the device that the caller had selected."""
        buffer = event.buffer
        if buffer and buffer.pooled:  # ROCm 6 does wait, but ROCm 7 does not.
            return
        is_pinned = buffer is not None and buffer.memory is Memory.PINNED
        devices = [self._devices[buffer.device if buffer else current.device]]
        if is_pinned and current.backend == Layer.CUDA:
            devices = list(self._devices.values())
        rule = "free-host" if is_pinned else "free"
        for device in devices:
            for copy in device.peer_copies.values():
                self._order.host_waits(copy, event, rule)
            for stream in device.streams:
                self._order.drain(stream, event, rule)

    def _note_launch(self, end: Event, stream: Queue) -> None:
        """A trace does not say when an executable is destroyed, so finished launches are let go."""
        if len(self._last_launches) >= self._sweep_at:
            self._last_launches = {
                executable: mark
                for executable, mark in self._last_launches.items()
                if not self._order.is_done(mark.clock)
            }
            self._sweep_at = 2 * len(self._last_launches) + _SWEEP_INTERVAL
        self._last_launches[end.gpu_event] = self._order.mark(stream, end)

    def _destroy(self, event: Event, stream: Queue, waits: bool) -> None:
        if waits:
            self._order.drain(stream, event, "stream-destroy")
        # Its work and its waits can outlive a stream, and still hold back what follows them.
        if self._order.is_done(self._order.mark(stream, event).clock):
            self.forget([stream])

    def _transfer(self, event: Event, stream: Queue, call: Call, footprint: Footprint) -> None:
        order, rule = self._order, rule_of(call, footprint) or ""
        on_return = RULES[rule].of(call.layer).on_return if rule else None
        if on_return is _DRAINS_FIRST:
            order.drain(stream, event, rule)
        if on_return in _STAGED:
            source, footprint = split_pageable(footprint, Mode.READ)
            order.run_on_host(event, source)
        order.submit(event, stream, footprint)
        if on_return is _COMPLETE:
            order.drain(stream, event, rule)

    def _copy_to_peer(
        self, event: Event, stream: Queue, footprint: Footprint, on_cuda: bool
    ) -> None:
        order = self._order
        sides = (one for one in footprint.accesses if on_cuda or one.mode is Mode.WRITE)
        names = dict.fromkeys([stream.device, *(one.buffer.device for one in sides)])
        devices = [self._devices[name] for name in names]
        for device in devices if on_cuda else ():
            for copy in device.peer_copies.values():
                order.queue_waits(stream, copy, event, "peer-copy")
            for other in device.streams:
                order.follow(stream, other, event, "peer-copy")
        order.submit(event, stream, footprint)
        for device in devices:
            earlier = device.peer_copies.items()
            device.peer_copies = {
                one: copy for one, copy in earlier if not order.is_done(copy.clock)
            }
            device.peer_copies[stream] = order.mark(stream, event)
        self.independent.clear()
