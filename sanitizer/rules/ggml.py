"""Turns the calls of ggml's backends into primitives, by the rows of ggml_table.py."""

from ...tracer.trace.events import (
    NO_ACCESSES,
    Buffer,
    Event,
    EventId,
    Memory,
    Mode,
    Operation,
    Queue,
)
from ..core.order import HOST, Order, Token
from ..core.state import State
from .ggml_table import BACKEND_RULES, CONTRACT, BackendRules, device_of, rules_of
from .pageable import split_pageable, uses_pageable

_UPLOAD, _DOWNLOAD = Operation.TENSOR_SET_ASYNC, Operation.TENSOR_GET_ASYNC
_READ, _WRITE = Mode.READ, Mode.WRITE


class Backends:
    def __init__(self, order: Order) -> None:
        self._order = order
        # These two are kept only for the queues whose rules need them.
        self._last_graphs: dict[Queue, Token] = {}
        self._last_uses: dict[Queue, EventId] = {}
        """Of those that are not idle. Only a wait for the queue itself makes it so."""

    def submit(self, event: Event, queue: Queue) -> None:
        """An asynchronous transfer or a graph."""
        order, rules = self._order, rules_of(queue)
        footprint = event.footprint or NO_ACCESSES
        if rules.copied_at_once and queue not in self._last_uses and _is_small_copy(event, queue):
            order.access(HOST, event, footprint)
            return
        is_upload, is_download = event.operation is _UPLOAD, event.operation is _DOWNLOAD
        if is_upload and rules.stages_pageable_uploads:
            staged, footprint = split_pageable(footprint, _READ, rules.stages_pinned_uploads)
            if staged.accesses:
                order.access(HOST, event, staged)
        runner = queue if rules.copies_on_destination else event.source_queue or queue
        if rules.copy_waits_for_destination:
            self.take_turn(event, queue)
            order.wait(runner, queue, event, "copy between queues")

        self.take_turn(event, runner)
        order.access(runner, event, footprint)
        order.wait(queue, runner, event, "copy between queues")
        if rules.reads_may_wait and event.operation is Operation.GRAPH_LAUNCH:
            self._last_graphs[queue] = order.release(queue, event)

        if is_upload and rules.finishes_pageable_uploads and uses_pageable(footprint, _READ):
            self._finish(runner, event, "upload from pageable memory")
        if is_download and rules.finishes_pageable_downloads and uses_pageable(footprint, _WRITE):
            self._finish(runner, event, "download to pageable memory")

    def block(self, event: Event) -> None:
        """A blocking call, a graph on the CPU, or the host's own load or store."""
        order, buffer = self._order, event.buffer
        if order.busy and buffer and buffer.name.endswith(_rules_of_buffer(buffer).queued_buffers):
            for queue in self._busy_on_device(buffer):
                order.wait(HOST, queue, event, "blocking call on the device's queue")
        order.access(HOST, event, event.footprint or NO_ACCESSES)
        for queue, graph in self._last_graphs.items():
            if read_may_wait_for(event, queue):
                order.acquire(HOST, graph, event, "blocking read on an integrated GPU")

    def free(self, event: Event) -> None:
        order, buffer = self._order, event.buffer
        if buffer and _rules_of_buffer(buffer).free_waits and not event.call:
            # Pinned memory is shared by all the devices of its backend.
            is_shared = buffer.memory is Memory.PINNED
            for queue in list(order.busy):
                if _is_on_device(queue, buffer) or (is_shared and queue.backend == buffer.backend):
                    order.wait(HOST, queue, event, "free")
        order.free(HOST, event)

    def close(self, event: Event, queue: Queue) -> None:
        if rules_of(queue).closing_waits:
            self._order.wait(HOST, queue, event, "closing the backend")
        self._last_graphs.pop(queue, None)
        self._last_uses.pop(queue, None)

    def take_turn(self, event: Event, queue: Queue) -> None:
        """Call it before anything is put into a queue."""
        rules = rules_of(queue)
        if rules.copied_at_once:
            self._last_uses[queue] = event.id
        if rules.one_queue_per_device:
            for other in self._busy_on_device(queue):
                self._order.wait(queue, other, event, "the device's one queue")

    def covered_by(self, wait: Event, queue: Queue) -> list[Queue]:
        """The queues that the host waits for when it synchronizes this one."""
        return self._busy_on_device(queue) if rules_of(queue).remote else [queue]

    def wait_for_event(self, event: Event, queue: Queue, recording: Token | None) -> None:
        rules = rules_of(queue)
        if rules.copied_at_once:  # It is no longer idle, though it was given no work.
            self._last_uses[queue] = event.id
        if recording and not rules.remote:
            self._order.acquire(queue, recording, event)

    def note_wait(self, entry: Event) -> None:
        """A wait by the host has returned."""
        if entry.queue and self._last_uses.get(entry.queue, entry.id) < entry.id:
            del self._last_uses[entry.queue]

    def describe(self, state: State) -> None:
        state.add_clock("uses", self._last_uses)
        for graph in self._last_graphs.values():
            graph.describe(state, "graph")

    def _finish(self, queue: Queue, event: Event, rule: str) -> None:
        self._order.wait(HOST, queue, event, rule)
        self._last_uses.pop(queue, None)

    def _busy_on_device(self, owner: Queue | Buffer) -> list[Queue]:
        return [queue for queue in self._order.busy if _is_on_device(queue, owner)]


def read_may_wait_for(event: Event, queue: Queue) -> bool:
    """Whether the event is a blocking read that may wait for the queue's graphs."""
    buffer = event.buffer
    return (
        event.operation is Operation.TENSOR_GET
        and rules_of(queue).reads_may_wait
        and buffer is not None
        and buffer.memory is Memory.DEVICE
        and _is_on_device(queue, buffer)
    )


def _is_small_copy(event: Event, queue: Queue) -> bool:
    """Whether this queue, if it is idle, leaves the copy to the calling thread."""
    accesses = (event.footprint or NO_ACCESSES).accesses
    sources = [access for access in accesses if access.mode is Mode.READ]
    return (
        event.operation is Operation.TENSOR_COPY_ASYNC
        and event.source_queue in (None, queue)
        and len(sources) == 1
        and sources[0].buffer.memory is Memory.PINNED
        and sources[0].length <= rules_of(queue).copied_at_once
    )


def _is_on_device(queue: Queue, owner: Queue | Buffer) -> bool:
    return device_of(queue) == device_of(owner)


def _rules_of_buffer(buffer: Buffer) -> BackendRules:
    return BACKEND_RULES.get(buffer.backend, CONTRACT)
