"""Turns the calls of CUDA and HIP into primitives, by the rows of cuda_hip_table.py."""

from collections import defaultdict
from functools import lru_cache

from ...tracer.trace.events import (
    NO_ACCESSES,
    QUEUED_WORK,
    Buffer,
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
from ..core.order import HOST, Order, Token
from ..core.state import State
from .cuda_hip_table import COMPLETE, PENDING, RULES, STAGED, STAGED_AFTER_STREAM, OnReturn
from .pageable import split_pageable

_RULE_OF_CASE = {case: name for name, rule in RULES.items() for case in rule.cases}
_DEPENDS_ON_MEMORY = frozenset({Operation.MEMCPY, Operation.MEMCPY_ASYNC, Operation.MEMSET})
_BLOCKING = (QueueKind.BLOCKING, QueueKind.PER_THREAD)
# ROCm 6 adds no implicit edge for a stream's wait for an event.
_TAKES_A_PLACE: dict[str, frozenset[Operation]] = {
    Layer.CUDA: QUEUED_WORK | {Operation.EVENT_RECORD, Operation.EVENT_WAIT},
    Layer.HIP: QUEUED_WORK | {Operation.EVENT_RECORD},
}
# Looking a member up in its enumeration is slow enough to show in a profile.
_BACKEND, _LEGACY = QueueKind.BACKEND, QueueKind.LEGACY
_DEVICE_SYNCHRONIZE, _READ = Operation.DEVICE_SYNCHRONIZE, Mode.READ
_SWEEP_INTERVAL = 64


def _rule_of(call: Call, source: Buffer | None, target: Buffer | None, is_inside: bool) -> str:
    """The rule that says when this work is done. Empty for a kernel, which is simply pending."""
    operation = call.operation
    kinds = {buffer.memory for buffer in (source, target) if buffer}
    if call.layer is Layer.HIP and Memory.MANAGED in kinds:  # HIP takes it for host memory.
        if operation in (Operation.MEMSET, Operation.MEMCPY):
            return "managed-blocking"
        if operation is Operation.MEMCPY_ASYNC and kinds <= {Memory.MANAGED, Memory.PINNED}:
            return "async-between-pinned"
    if operation is Operation.MEMSET and target:
        if _memory_of(target) is not Memory.DEVICE:
            return "memset-pinned"
        return "memset-inside" if is_inside else "memset"
    if not (source and target):
        return _RULE_OF_CASE.get((operation,), "")
    rule = _RULE_OF_CASE.get((operation, _memory_of(source), _memory_of(target)), "")
    crosses = source.device != target.device
    return "copy-across-devices" if rule == "copy-on-device" and crosses else rule


def _memory_of(buffer: Buffer) -> Memory:
    return Memory.DEVICE if buffer.memory is Memory.MANAGED else buffer.memory


@lru_cache(maxsize=4096)
def on_return_between(
    call: Call, source: Buffer | None, target: Buffer | None, is_inside: bool
) -> tuple[str, OnReturn]:
    """Is cached by the buffers, which repeat even where the bytes never do."""
    rule = _rule_of(call, source, target, is_inside)
    return rule, RULES[rule].of(call.layer).on_return if rule else PENDING


def on_return_of(call: Call, footprint: Footprint) -> tuple[str, OnReturn]:
    """The rule of this work, and how far the work has got by it when the call returns."""
    source = target = None
    is_inside = False
    if call.operation in _DEPENDS_ON_MEMORY:
        for access in footprint.outline:
            if access.mode is _READ:
                source = access.buffer
            else:
                target, is_inside = access.buffer, footprint.accesses[0].offset != 0
    return on_return_between(call, source, target, is_inside)


def _orders(rule: str, stream: Queue) -> bool:
    return RULES[rule].of(stream.backend).orders


def _is_ordinary_free(event: Event) -> bool:
    """HIP frees in stream order only what was allocated so."""
    return (
        event.operation is Operation.BUFFER_FREE_ASYNC
        and event.call is not None
        and event.call.layer is Layer.HIP
        and event.buffer is not None
        and not event.buffer.pooled
    )


class _Device:
    def __init__(self) -> None:
        self.first_events: dict[Queue, EventId] = {}
        self.legacy: Queue | None = None
        self.last_on_legacy: EventId = 0
        self.peer_copies: dict[Queue, Token] = {}
        """Of the peer copies that later work has to follow, the last that each stream made."""

    def is_held_back(self, stream: Queue, peer_copy: Token, takes_a_place: bool) -> bool:
        """Whether a call on the stream comes behind the copy, which is work of the legacy one."""
        if stream.kind is _LEGACY:
            return True
        if not _orders("peer-copy", stream):
            return takes_a_place and stream.kind in _BLOCKING
        was_made_before = self.first_events[stream] <= peer_copy.event.id
        return takes_a_place or (stream.kind in _BLOCKING and was_made_before)


class Streams:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._devices: dict[str, _Device] = defaultdict(_Device)
        self._last_launches: dict[int | None, Token] = {}
        """By executable graph."""
        self._sweep_at = _SWEEP_INTERVAL
        self.independent: set[Queue] = set()
        """The queues for which `enter` has nothing more to do."""

    def enter(self, event: Event, stream: Queue) -> None:
        """Adds the edges that a call on a stream has without asking for them."""
        if stream.kind is _BACKEND:
            self.independent.add(stream)
            return
        order, device = self._order, self._devices[stream.device]
        device.first_events.setdefault(stream, event.id)
        if is_legacy := stream.kind is _LEGACY:
            if device.legacy is None:
                self.independent.clear()
            device.legacy = stream
        elif not device.peer_copies and not (stream.kind in _BLOCKING and device.legacy):
            self.independent.add(stream)
        operations = _TAKES_A_PLACE.get(stream.backend, QUEUED_WORK)
        takes_a_place = event.operation in operations and not _is_ordinary_free(event)
        for copy in device.peer_copies.values():
            if device.is_held_back(stream, copy, takes_a_place):
                order.acquire(stream, copy, event, "peer-copy")
        if takes_a_place and is_legacy:
            device.last_on_legacy = event.id
            for other in self._busy_blocking(stream.device):
                order.wait(stream, other, event, "legacy-stream")
        elif takes_a_place and stream.kind in _BLOCKING and device.legacy:
            order.wait(stream, device.legacy, event, "legacy-stream")

    def covered_by(self, wait: Event, stream: Queue) -> list[Queue]:
        """The queues whose work a wait that names this one waits for."""
        if wait.operation is _DEVICE_SYNCHRONIZE:
            return self._busy(stream.device)
        if stream.kind is _LEGACY:
            # The recorder marks a wait for hipStreamLegacy so: see the rule legacy-handle.
            is_alone = wait.call and wait.call.operation is Operation.EVENT_SYNCHRONIZE
            return [stream] if is_alone else [stream, *self._busy_blocking(stream.device)]
        # Work on the legacy stream makes the blocking streams that exist by then wait for it.
        device = self._devices[stream.device]
        if device.legacy and stream.kind in _BLOCKING and _orders("blocking-wait", stream):
            is_waiting = device.first_events.get(stream, wait.id) < device.last_on_legacy
            return [stream, device.legacy] if is_waiting else [stream]
        return [stream]

    def submit(self, event: Event, stream: Queue, call: Call) -> None:
        """A transfer or a launch."""
        order, footprint = self._order, event.footprint or NO_ACCESSES
        rule, on_return = on_return_of(call, footprint)
        if rule == "peer-copy":
            self._copy_to_peer(event, stream, footprint)
            return
        if on_return is STAGED_AFTER_STREAM:
            order.wait(HOST, stream, event, rule)
        if on_return is STAGED or on_return is STAGED_AFTER_STREAM:
            source, footprint = split_pageable(footprint, _READ)
            order.access(HOST, event, source)
        order.access(stream, event, footprint)
        if on_return is COMPLETE:
            order.wait(HOST, stream, event, rule)

    def free(self, event: Event, current: Queue) -> None:
        """A blocking free. `current` is a stream of the device that the caller had selected."""
        buffer = event.buffer
        is_pinned = buffer is not None and buffer.memory is Memory.PINNED
        rule = "free-host" if is_pinned else "free"
        names = [buffer.device if buffer else current.device]
        if buffer and buffer.pooled:  # ROCm 6 does wait, but ROCm 7 does not.
            names = []
        elif is_pinned and _orders(rule, current):
            names = list(self._devices)
        for name in names:
            for copy in self._devices[name].peer_copies.values():
                self._order.acquire(HOST, copy, event, rule)
            for stream in self._busy(name):
                self._order.wait(HOST, stream, event, rule)
        self._order.free(HOST, event)

    def free_async(self, event: Event, stream: Queue) -> None:
        if _is_ordinary_free(event):
            self.free(event, stream)
        else:
            self._order.free(stream, event)

    def replay(self, event: Event, stream: Queue) -> None:
        """One node of a captured graph."""
        if last_launch := self._last_launches.get(event.gpu_event):
            self._order.acquire(stream, last_launch, event, "graph-launch")
        self._order.access(stream, event, event.footprint or NO_ACCESSES)

    def end_replay(self, event: Event, stream: Queue) -> None:
        if not _orders("graph-launch", stream):
            return
        # A trace does not say when an executable is destroyed, so finished launches are let go.
        if len(self._last_launches) >= self._sweep_at:
            launches = self._last_launches.items()
            self._last_launches = {
                key: end for key, end in launches if not self._order.is_done(end)
            }
            self._sweep_at = 2 * len(self._last_launches) + _SWEEP_INTERVAL
        self._last_launches[event.gpu_event] = self._order.release(stream, event)

    def destroy(self, event: Event, stream: Queue) -> None:
        """Its work can outlive a stream, which stays among the busy ones until that is done."""
        if _orders("stream-destroy", stream):
            self._order.wait(HOST, stream, event, "stream-destroy")
        self.independent.discard(stream)
        self._devices[stream.device].first_events.pop(stream, None)

    def describe(self, state: State) -> None:
        state.add((self._sweep_at, frozenset(self.independent)))
        for executable, launch in self._last_launches.items():
            launch.describe(state, executable)
        for name, device in self._devices.items():
            state.add((name, device.legacy), [device.last_on_legacy])
            state.add_clock(name, device.first_events)
            for copy in device.peer_copies.values():
                copy.describe(state, name)

    def _busy(self, device: str) -> list[Queue]:
        busy = self._order.busy
        return [one for one in busy if one.device == device and one.kind is not _BACKEND]

    def _busy_blocking(self, device: str) -> list[Queue]:
        return [one for one in self._order.busy if one.kind in _BLOCKING and one.device == device]

    def _copy_to_peer(self, event: Event, stream: Queue, footprint: Footprint) -> None:
        order, serializes = self._order, _orders("peer-copy", stream)
        sides = (one for one in footprint.accesses if serializes or one.mode is Mode.WRITE)
        names = dict.fromkeys([stream.device, *(one.buffer.device for one in sides)])
        for name in names if serializes else ():
            for copy in self._devices[name].peer_copies.values():
                order.acquire(stream, copy, event, "peer-copy")
            for other in self._busy(name):
                order.wait(stream, other, event, "peer-copy")
        order.access(stream, event, footprint)
        for device in (self._devices[name] for name in names):
            earlier = device.peer_copies.items()
            device.peer_copies = {one: copy for one, copy in earlier if not order.is_done(copy)}
            device.peer_copies[stream] = order.release(stream, event)
        self.independent.clear()
