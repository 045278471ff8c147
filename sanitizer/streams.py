"""Applies the rules of CUDA and HIP to the order of one process."""

from collections import defaultdict

from ..tracer.events import (
    NO_ACCESSES,
    QUEUED_WORK,
    Call,
    Event,
    Footprint,
    Layer,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)
from .clocks import Mark
from .order import Order
from .overlaps import split_pageable
from .runtime_rules import RULES, OnReturn, rule_of

_BLOCKING = (QueueKind.BLOCKING, QueueKind.PER_THREAD)
_TAKES_A_PLACE = QUEUED_WORK | {Operation.EVENT_RECORD, Operation.EVENT_WAIT}


class _Device:
    def __init__(self) -> None:
        self.streams: dict[Queue, None] = {}
        self.legacy: Queue | None = None
        self.peer_copy: Mark | None = None
        """The last peer copy that later work has to follow."""

    def blocking_streams(self) -> list[Queue]:
        return [stream for stream in self.streams if stream.kind in _BLOCKING]


class Streams:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._devices: dict[str, _Device] = defaultdict(_Device)
        self._last_launches: dict[int | None, Mark] = {}

    def enter(self, event: Event, stream: Queue) -> None:
        """Adds the edges that a call on a stream has without asking for them."""
        order, device = self._order, self._devices[stream.device]
        device.streams[stream] = None
        if stream.kind is QueueKind.LEGACY:
            device.legacy = stream
        takes_a_place = event.operation in _TAKES_A_PLACE
        # HIP holds back only the legacy stream, and through it the work of the blocking ones.
        is_held_back = stream.kind is QueueKind.LEGACY or (
            stream.kind in _BLOCKING and takes_a_place
        )
        if device.peer_copy and (is_held_back or stream.backend == Layer.CUDA):
            order.queue_waits(stream, device.peer_copy, event, "peer-copy")
        if takes_a_place and stream.kind is QueueKind.LEGACY:
            for other in device.blocking_streams():
                order.follow(stream, other, event, "legacy-stream")
        elif takes_a_place and stream.kind in _BLOCKING and device.legacy:
            order.follow(stream, device.legacy, event, "legacy-stream")

    def covered_by(self, wait: Event, queue: Queue) -> list[Queue]:
        if wait.operation is Operation.DEVICE_SYNCHRONIZE:
            return list(self._devices[queue.device].streams)
        if queue.kind is QueueKind.LEGACY:
            return [queue, *self._devices[queue.device].blocking_streams()]
        return [queue]

    def perform(self, event: Event, stream: Queue, call: Call) -> None:
        order, on_cuda = self._order, call.layer is Layer.CUDA
        footprint = event.footprint or NO_ACCESSES
        match event.operation:
            case Operation.QUEUE_FREE:
                self._destroy(event, stream, waits=not on_cuda)
            case Operation.GRAPH_REPLAY_END if on_cuda:
                self._last_launches[event.gpu_event] = order.mark(stream, event)
            case Operation.GRAPH_REPLAY if event.gpu_event in self._last_launches:
                order.queue_waits(
                    stream, self._last_launches[event.gpu_event], event, "graph-launch"
                )
                order.submit(event, stream, footprint)
            case Operation.BUFFER_FREE_ASYNC if (
                not on_cuda and event.buffer and not event.buffer.pooled
            ):
                self.wait_before_free(event, stream)
                order.run_on_host(event, footprint)
            case _ if call.operation is Operation.MEMCPY_PEER:
                self._copy_to_peer(event, stream, footprint, on_cuda)
            case _ if event.operation in QUEUED_WORK:
                self._transfer(event, stream, call, footprint)

    def wait_before_free(self, event: Event, current: Queue) -> None:
        """`current` is a stream of the device that the caller had selected."""
        buffer = event.buffer
        if buffer and buffer.pooled and current.backend == Layer.CUDA:
            return
        is_pinned = buffer is not None and buffer.memory is Memory.PINNED
        devices = [self._devices[buffer.device if buffer else current.device]]
        if is_pinned and current.backend == Layer.CUDA:
            devices = list(self._devices.values())
        rule = "free-host" if is_pinned else "free"
        for device in devices:
            if device.peer_copy:
                self._order.host_waits(device.peer_copy, event, rule)
            for stream in device.streams:
                self._order.drain(stream, event, rule)

    def _destroy(self, event: Event, stream: Queue, waits: bool) -> None:
        if waits:
            self._order.drain(stream, event, "stream-destroy")
        # Work can outlive its stream, and then a wait for the device still has to cover it.
        if not self._order.pending.is_on(stream):
            del self._devices[stream.device].streams[stream]

    def _transfer(self, event: Event, stream: Queue, call: Call, footprint: Footprint) -> None:
        order, rule = self._order, rule_of(call, footprint) or ""
        on_return = RULES[rule].of(call.layer).on_return if rule else OnReturn.PENDING
        if on_return is OnReturn.STAGED_AFTER_STREAM:
            order.drain(stream, event, rule)
        if on_return in (OnReturn.STAGED, OnReturn.STAGED_AFTER_STREAM):
            source, footprint = split_pageable(footprint, Mode.READ)
            order.run_on_host(event, source)
        order.submit(event, stream, footprint)
        if on_return is OnReturn.COMPLETE:
            order.drain(stream, event, rule)

    def _copy_to_peer(
        self, event: Event, stream: Queue, footprint: Footprint, on_cuda: bool
    ) -> None:
        order = self._order
        sides = (one for one in footprint.accesses if on_cuda or one.mode is Mode.WRITE)
        names = dict.fromkeys([stream.device, *(one.buffer.device for one in sides)])
        devices = [self._devices[name] for name in names]
        for device in devices if on_cuda else ():
            if device.peer_copy:
                order.queue_waits(stream, device.peer_copy, event, "peer-copy")
            for other in device.streams:
                order.follow(stream, other, event, "peer-copy")
        order.submit(event, stream, footprint)
        for device in devices:
            device.peer_copy = order.mark(stream, event)
