"""Finds the conflicts in the events of one process."""

from collections.abc import Callable, Sequence

from ...tracer.trace.events import (
    NO_ACCESSES,
    QUEUED_WORK,
    Buffer,
    Event,
    EventId,
    Mode,
    Operation,
    Queue,
)
from ...tracer.trace.summary import Depth, PendingOperation, Wait
from ..core.clocks import Clock, Mark, join
from ..core.order import Observer, Order
from ..core.overlaps import split_pageable, uses_pageable
from .ggml import (
    free_waits_for,
    goes_through_queue,
    is_on_device,
    is_small_pinned_copy,
    read_may_wait_for,
    rules_for,
    rules_of,
)
from .streams import Streams

# Looking a member up in its enumeration is slow enough to show in a profile.
_UPLOAD, _DOWNLOAD = Operation.TENSOR_SET_ASYNC, Operation.TENSOR_GET_ASYNC


class Detector:
    def __init__(self, observer: Observer) -> None:
        self._order = Order(observer)
        self._streams = Streams(self._order)
        self._arrivals: tuple[EventId, list[Mark]] = (0, [])
        self._open_waits: dict[EventId | None, tuple[Event, Sequence[Mark]]] = {}
        # An event that was never recorded has no mark, and orders nothing.
        self._gpu_events: dict[int | None, list[Mark]] = {}
        # These two are kept only for the queues whose rules need them.
        self._last_graphs: dict[Queue, Mark] = {}
        self._last_uses: dict[Queue, EventId] = {}
        """Of those that are not idle. Only a wait for the queue itself makes it so."""
        self._handlers: dict[Operation, Callable[[Event], None]] = {
            **dict.fromkeys(Operation, self._work),
            Operation.SYNCHRONIZE: self._enter_wait,
            Operation.EVENT_SYNCHRONIZE: self._enter_wait,
            Operation.DEVICE_SYNCHRONIZE: self._enter_wait,
            Operation.WAIT_END: self._end_wait,
            Operation.WAIT_FAILED: self._abandon_wait,
            Operation.KERNEL_LAUNCH: self._launch,
            Operation.HOST_FUNCTION: self._call_back,
            Operation.ALL_REDUCE: self._all_reduce,
            Operation.EVENT_RECORD: self._record,
            Operation.EVENT_WAIT: self._queue_waits,
            Operation.EVENT_FREE: self._forget,
            Operation.BUFFER_FREE: self._free,
            Operation.QUEUE_FREE: self._close,
        }

    def feed(self, event: Event) -> None:
        queue = event.queue
        if queue and queue not in self._streams.independent:
            self._streams.enter(event, queue)
        self._handlers[event.operation](event)

    @property
    def depths(self) -> dict[Queue, Depth]:
        return self._order.pending.depths

    def open_waits(self) -> list[Wait]:
        return [
            Wait(entry, tuple(mark.queue for mark in marks) or tuple(filter(None, [entry.queue])))
            for entry, marks in self._open_waits.values()
        ]

    def pending(self) -> list[PendingOperation]:
        awaited: Clock = {}
        for _, marks in self._open_waits.values():
            for mark in marks:
                join(awaited, mark.clock)
        found = (
            PendingOperation(queue, event, event.id <= awaited.get(queue, 0))
            for queue, event in self._order.pending
        )
        return sorted(found, key=lambda pending: pending.event.id)

    def _enter_wait(self, event: Event) -> None:
        marks: Sequence[Mark] = ()
        if not event.queue:
            marks = self._gpu_events.get(event.gpu_event, ())
        elif self._order.pending.lines:
            queues = self._streams.covered_by(event, event.queue)
            marks = [self._order.mark(queue, event) for queue in queues]
        self._open_waits[event.id] = event, marks

    def _end_wait(self, event: Event) -> None:
        if wait := self._open_waits.pop(event.related, None):
            for mark in wait[1]:
                self._order.host_waits(mark, event)
            if (queue := wait[0].queue) and self._last_uses.get(queue, event.id) < wait[0].id:
                del self._last_uses[queue]

    def _abandon_wait(self, event: Event) -> None:
        self._open_waits.pop(event.related, None)

    def _launch(self, event: Event) -> None:
        """No rule bears on a kernel: it is simply pending."""
        if queue := event.queue:
            self._order.submit(event, queue, event.footprint or NO_ACCESSES)

    def _call_back(self, event: Event) -> None:
        """When the callback starts, the host is recorded as having waited for this place."""
        self._work(event)
        self._record(event)

    def _all_reduce(self, event: Event) -> None:
        """A part can start as soon as it is reached, but cannot finish before all of them are."""
        if not event.queue:
            self._work(event)
            return
        if event.related != self._arrivals[0]:
            self._arrivals = (event.related or event.id, [])
        arrival = self._order.mark(event.queue, event)
        self._work(event)
        for other in self._arrivals[1]:
            self._order.queue_waits(event.queue, other, event, "all-reduce")
            self._order.queue_waits(other.queue, arrival, event, "all-reduce")
        self._arrivals[1].append(arrival)

    def _record(self, event: Event) -> None:
        if event.queue:
            self._take_turn(event, event.queue)
        marks = [self._order.mark(event.queue, event)] if event.queue else []
        self._gpu_events[event.gpu_event] = marks

    def _queue_waits(self, event: Event) -> None:
        if event.queue:
            if rules_of(event.queue).copied_at_once:
                self._last_uses[event.queue] = event.id
            for mark in self._gpu_events.get(event.gpu_event, ()):
                self._order.queue_waits(event.queue, mark, event)

    def _forget(self, event: Event) -> None:
        self._gpu_events.pop(event.gpu_event, None)

    def _work(self, event: Event) -> None:
        if event.queue and event.call:
            self._streams.perform(event, event.queue, event.call)
        elif event.queue and event.operation in QUEUED_WORK:
            self._submit(event, event.queue)
        elif event.footprint:
            if self._order.pending.lines and event.buffer and goes_through_queue(event.buffer):
                for queue in self._queues_of_device(event.buffer):
                    self._order.drain(queue, event, "blocking call on the device's queue")
            self._order.run_on_host(event, event.footprint)
            for queue, graph in self._last_graphs.items():
                if read_may_wait_for(event, queue):
                    self._order.host_waits(graph, event, "blocking read on an integrated GPU")

    def _queues_of_device(self, owner: Queue | Buffer) -> list[Queue]:
        return [queue for queue in self._order.queues() if is_on_device(queue, owner)]

    def _close(self, event: Event) -> None:
        if event.queue and not event.call and rules_of(event.queue).closing_waits:
            self._order.drain(event.queue, event, "closing the backend")
        self._work(event)
        if event.queue:
            self._last_graphs.pop(event.queue, None)
            self._last_uses.pop(event.queue, None)
            self._streams.forget(self._order.close(event.queue))

    def _free(self, event: Event) -> None:
        order = self._order
        if event.call and event.source_queue:
            self._streams.wait_before_free(event, event.source_queue)
        elif order.pending.lines and event.buffer and rules_for(event).free_waits:
            for queue in order.queues():
                if free_waits_for(event.buffer, queue):
                    order.drain(queue, event, "free")
        order.run_on_host(event, event.footprint or NO_ACCESSES)

    def _submit(self, event: Event, queue: Queue) -> None:
        order, rules = self._order, rules_of(queue)
        runner = queue if rules.copies_on_destination else event.source_queue or queue
        footprint = event.footprint or NO_ACCESSES
        if (
            rules.copied_at_once
            and queue not in self._last_uses
            and is_small_pinned_copy(event, queue)
        ):
            order.run_on_host(event, footprint)
            return
        is_upload = event.operation is _UPLOAD
        is_download = event.operation is _DOWNLOAD
        if is_upload and rules.stages_pageable_uploads:
            staged, footprint = split_pageable(footprint, Mode.READ)
            if staged.accesses:
                order.run_on_host(event, staged)
        if rules.copy_waits_for_destination:
            self._take_turn(event, queue)
            order.follow(runner, queue, event, "copy between queues")

        self._take_turn(event, runner)
        order.submit(event, runner, footprint)
        order.follow(queue, runner, event, "copy between queues")
        if rules.reads_may_wait and event.operation is Operation.GRAPH_LAUNCH:
            self._last_graphs[queue] = order.mark(queue, event)

        if is_upload and rules.finishes_pageable_uploads and uses_pageable(footprint, Mode.READ):
            self._finish(runner, event, "upload from pageable memory")
        if (
            is_download
            and rules.finishes_pageable_downloads
            and uses_pageable(footprint, Mode.WRITE)
        ):
            self._finish(runner, event, "download to pageable memory")

    def _finish(self, queue: Queue, event: Event, rule: str) -> None:
        self._order.drain(queue, event, rule)
        self._last_uses.pop(queue, None)

    def _take_turn(self, event: Event, queue: Queue) -> None:
        rules = rules_of(queue)
        if rules.copied_at_once:
            self._last_uses[queue] = event.id
        if rules.one_queue_per_device:
            for other in self._queues_of_device(queue):
                self._order.follow(queue, other, event, "the device's one queue")
