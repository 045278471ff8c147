"""Finds the conflicts in the events of one process."""

from typing import NamedTuple

from ..tracer.events import NO_ACCESSES, QUEUED_WORK, Event, EventId, Mode, Operation, Queue
from .clocks import Clock, Mark, join
from .order import Observer, Order
from .overlaps import split_pageable
from .rules import free_waits_for, rules_for


class Pending(NamedTuple):
    queue: Queue
    event: Event
    host_waiting: bool


class Detector:
    def __init__(self, observer: Observer) -> None:
        self._order = Order(observer)
        self._open_waits: dict[EventId | None, list[Mark]] = {}
        # An event that was never recorded has no mark, and orders nothing.
        self._gpu_events: dict[int | None, list[Mark]] = {}

    def feed(self, event: Event) -> None:
        order, queue = self._order, event.queue
        match event.operation:
            case Operation.SYNCHRONIZE if queue:
                self._open_waits[event.id] = [order.mark(queue, event)]
            case Operation.WAIT_END:
                for mark in self._open_waits.pop(event.related, ()):
                    order.host_waits(mark, event)
            case Operation.EVENT_SYNCHRONIZE:
                self._open_waits[event.id] = self._gpu_events.get(event.gpu_event, [])
            case Operation.EVENT_RECORD:
                self._gpu_events[event.gpu_event] = [order.mark(queue, event)] if queue else []
            case Operation.EVENT_WAIT if queue:
                for mark in self._gpu_events.get(event.gpu_event, ()):
                    order.queue_waits(queue, mark, event)
            case Operation.EVENT_FREE:
                self._gpu_events.pop(event.gpu_event, None)
            case Operation.BUFFER_FREE:
                self._free(event)
            case _ if queue and event.operation in QUEUED_WORK:
                self._submit(event, queue)
            case _ if event.footprint:
                order.run_on_host(event, event.footprint)

    def pending(self) -> list[Pending]:
        awaited: Clock = {}
        for marks in self._open_waits.values():
            for mark in marks:
                join(awaited, mark.clock)
        found = (
            Pending(queue, event, event.id <= awaited.get(queue, 0))
            for queue, event in self._order.pending
        )
        return sorted(found, key=lambda pending: pending.event.id)

    def _free(self, event: Event) -> None:
        order = self._order
        if order.pending and event.buffer and rules_for(event).free_waits:
            for queue in order.queues():
                if free_waits_for(event.buffer, queue):
                    order.drain(queue, event, "free")
        order.run_on_host(event, event.footprint or NO_ACCESSES)

    def _submit(self, event: Event, queue: Queue) -> None:
        order, rules = self._order, rules_for(event)
        runner = event.source_queue or queue
        footprint = event.footprint or NO_ACCESSES
        if event.operation is Operation.TENSOR_SET_ASYNC and rules.stages_pageable_uploads:
            staged, footprint = split_pageable(footprint, Mode.READ)
            if staged.accesses:
                order.run_on_host(event, staged)

        order.submit(event, runner, footprint)
        order.follow(queue, runner, event, "copy between queues")

        if event.operation is Operation.TENSOR_GET_ASYNC and rules.finishes_pageable_downloads:
            pageable, _ = split_pageable(footprint, Mode.WRITE)
            if pageable.accesses:
                order.drain(runner, event, "download to pageable memory")
