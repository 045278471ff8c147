"""Finds the conflicts in the events of one process."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..tracer.events import QUEUED_WORK, Event, EventId, Footprint, Memory, Mode, Operation, Queue
from .clocks import Clock, Clocks, join
from .overlaps import Overlap, find_overlaps
from .pending import Pattern, PendingWork
from .rules import free_waits_for, rules_for

_NO_ACCESSES = Footprint(())


class Conflicts(NamedTuple):
    """One operation against the pending repeats of another that are not ordered before it."""

    pattern: Pattern
    repeats: list[Event]
    positions: range
    """Which of `repeats` conflict."""
    later: Event
    later_actor: Queue | None
    """None for the host."""
    later_footprint: Footprint
    overlaps: tuple[Overlap, ...]
    newest_ordered: EventId
    """The newest operation of the earlier queue that does precede `later`; 0 if none."""

    @property
    def earlier(self) -> Event:
        """The last of the earlier operations."""
        return self.repeats[self.positions[-1]]


class Pending(NamedTuple):
    queue: Queue
    event: Event
    host_waiting: bool


class Detector:
    def __init__(self, report: Callable[[Conflicts], None]) -> None:
        self._report = report
        self._clocks = Clocks()
        self._pending = PendingWork()
        self._open_waits: dict[EventId | None, Clock] = {}

    def feed(self, event: Event) -> None:
        clocks, queue = self._clocks, event.queue
        match event.operation:
            case Operation.SYNCHRONIZE if queue:
                self._open_waits[event.id] = dict(clocks.of_queue(queue))
            case Operation.WAIT_END:
                self._acquire(self._open_waits.pop(event.related, {}))
            case Operation.EVENT_SYNCHRONIZE:
                self._open_waits[event.id] = clocks.of_gpu_event(event.gpu_event)
            case Operation.EVENT_RECORD:
                clocks.record_gpu_event(event.gpu_event, queue)
            case Operation.EVENT_WAIT if queue:
                join(clocks.of_queue(queue), clocks.of_gpu_event(event.gpu_event))
            case Operation.EVENT_FREE:
                clocks.forget_gpu_event(event.gpu_event)
            case Operation.BUFFER_FREE:
                self._free(event)
            case _ if queue and event.operation in QUEUED_WORK:
                self._submit(event, queue)
            case _ if event.footprint:
                self._check(event, None, event.footprint)

    def pending(self) -> list[Pending]:
        awaited: Clock = {}
        for clock in self._open_waits.values():
            join(awaited, clock)
        found = (Pending(q, event, event.id <= awaited.get(q, 0)) for q, event in self._pending)
        return sorted(found, key=lambda pending: pending.event.id)

    def _acquire(self, clock: Clock) -> None:
        if self._pending:
            join(self._clocks.host, clock)
            self._pending.retire(clock)

    def _free(self, event: Event) -> None:
        if self._pending and event.buffer and rules_for(event).free_waits:
            for queue in self._clocks.queues():
                if free_waits_for(event.buffer, queue):
                    self._acquire(self._clocks.of_queue(queue))
        self._check(event, None, event.footprint or _NO_ACCESSES)

    def _submit(self, event: Event, queue: Queue) -> None:
        rules = rules_for(event)
        runner = event.source_queue or queue
        footprint = event.footprint or _NO_ACCESSES
        if event.operation is Operation.TENSOR_SET_ASYNC and rules.stages_pageable_uploads:
            staged, footprint = _split_pageable(footprint, Mode.READ)
            self._check(event, None, staged)

        self._check(event, runner, footprint)
        self._pending.add(runner, event, footprint)
        clock = self._clocks.of_queue(runner)
        clock[runner] = event.id
        if runner is not queue:
            join(self._clocks.of_queue(queue), clock)

        is_download = event.operation is Operation.TENSOR_GET_ASYNC
        if is_download and rules.finishes_pageable_downloads:
            pageable, _ = _split_pageable(footprint, Mode.WRITE)
            if pageable.accesses:
                self._acquire(clock)

    def _check(self, event: Event, actor: Queue | None, footprint: Footprint) -> None:
        if not self._pending:
            return
        for repeats in self._pending.sharing_a_buffer(footprint, actor):
            pattern, events = repeats.pattern, repeats.events
            newest = self._clocks.newest_before(actor, pattern.queue)
            if events[-1].id > newest and (overlaps := find_overlaps(pattern.footprint, footprint)):
                positions = range(repeats.first_after(newest), len(events))
                self._report(
                    Conflicts(pattern, events, positions, event, actor, footprint, overlaps, newest)
                )


@lru_cache(maxsize=4096)
def _split_pageable(footprint: Footprint, mode: Mode) -> tuple[Footprint, Footprint]:
    """The accesses of that mode to pageable memory, and the rest."""
    pageable, rest = [], []
    for access in footprint.accesses:
        if access.mode is mode and access.buffer.memory is Memory.HOST:
            pageable.append(access)
        else:
            rest.append(access)
    return Footprint(tuple(pageable)), Footprint(tuple(rest))
