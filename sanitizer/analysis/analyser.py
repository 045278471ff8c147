"""Runs a detector over each process of a trace, and keeps count of what they conclude."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from operator import itemgetter

from ...tracer.errors import DamagedTraceError
from ...tracer.hot_loops import without_cycle_collection
from ...tracer.trace.events import (
    QUEUED_WORK,
    Event,
    EventId,
    Footprint,
    Operation,
    Queue,
)
from ...tracer.trace.reader import Trace
from ...tracer.trace.summary import Depth, KeptConflicts, Summary, Wait
from ..core.conflict import Conflict, ConflictSide
from ..core.order import Edge, Observer
from ..core.ranges.overlaps import overlaps_of
from ..findings.identity import DistinctConflicts
from ..rules.detector import Detector, clear_caches

SLICE = 4096
"""How many events are read between looks at the clock and the caches."""
_WITHOUT_A_CALL = frozenset(
    {
        Operation.HOST_STORE,
        Operation.HOST_READ,
        Operation.HOST_FREE,
        Operation.WAIT_END,
        Operation.WAIT_FAILED,
    }
)
_GRAPH_LAUNCH = Operation.GRAPH_LAUNCH


class _Counter(Observer):
    """Gathers the conflicts, and passes all that it is told on to another observer."""

    def __init__(self, observer: Observer | None) -> None:
        self.follows_order = observer is not None and observer.follows_order
        self._observer = observer or Observer()
        self.distinct = DistinctConflicts()

    def operation(self, event: Event, actor: Queue | None, footprint: Footprint) -> None:
        self._observer.operation(event, actor, footprint)

    def edge(self, edge: Edge) -> None:
        self._observer.edge(edge)

    def end_process(self) -> None:
        self._observer.end_process()

    def conflict(self, conflict: Conflict) -> None:
        self._observer.conflict(conflict)
        self.distinct.add(conflict)


def restored(kept: KeptConflicts) -> Conflict:
    sides = ConflictSide(kept.earlier, kept.queue), ConflictSide(kept.later, kept.later_queue)
    return Conflict(*sides, overlaps_of(kept.pairs), kept.newest_ordered, kept.count)


def _kept(conflict: Conflict) -> KeptConflicts:
    (earlier, queue, _), (later, actor, _) = conflict.earlier, conflict.later
    assert queue
    pairs = tuple((one.earlier, one.later) for one in conflict.overlaps)
    return KeptConflicts(
        earlier, queue, later, actor, pairs, conflict.newest_ordered, conflict.count
    )


class Tally:
    """After a hole it starts afresh. That can miss a conflict, and cannot make one up: whatever
    orders two operations happens between them.
    """

    def __init__(self, trace: Trace, observer: Observer | None = None) -> None:
        self._trace = trace
        self._counter = _Counter(observer)
        self._detectors: dict[int, Detector] = {}
        self._totals = Summary()
        self._generation = trace.generation
        self.is_whole = True
        """False if work was pending when it resumed, and what ordered that work is not known."""

    @classmethod
    def resume(cls, trace: Trace) -> "Tally":
        """Goes on where a trimmed trace's summary ends."""
        tally = cls(trace)
        if summary := trace.summary:
            oldest = min(summary.unfinished(), default=summary.last_event + 1)
            tally.is_whole = oldest >= trace.first_kept
            tally._totals.last_event = max(oldest, trace.first_kept) - 1
            while tally.position < summary.last_event and tally._read(summary.last_event, SLICE):
                pass
            tally._counter.distinct = DistinctConflicts(map(restored, summary.conflicts))
            tally._totals = replace(summary, conflicts=[], pending=[], waits=[])
        return tally

    @property
    def position(self) -> EventId:
        """The last event that it has read."""
        return self._totals.last_event

    @property
    def kinds_of_conflict(self) -> int:
        return len(self._counter.distinct.conflicts)

    def catch_up(self) -> None:
        while not self.advance(SLICE):
            pass

    def advance(self, most: int) -> bool:
        """Reads up to so many events. Returns whether it has reached the end."""
        self._read(self._trace.last_event, most)
        return self.position >= self._trace.last_event

    def finish(self) -> None:
        self._counter.end_process()

    def conflicts(self) -> list[KeptConflicts]:
        return list(map(_kept, self._counter.distinct.conflicts))

    def open_waits(self) -> list[Wait]:
        waits = (wait for detector in self._detectors.values() for wait in detector.open_waits())
        return sorted(waits, key=lambda wait: wait.event.id)

    def summary(self) -> Summary:
        pending = []
        for detector in self._detectors.values():
            self._note_depths(detector)
            pending += detector.pending()
        return replace(
            self._totals,
            layers=list(self._totals.layers),
            queues=dict(self._totals.queues),
            last_events=dict(self._totals.last_events),
            conflicts=self.conflicts(),
            pending=sorted(pending, key=lambda one: one.event.id),
            waits=self.open_waits(),
        )

    def _read(self, last: EventId, most: int) -> int:
        """Stops ahead of a hole. Returns how far it got, in ids."""
        trace, totals, start = self._trace, self._totals, self.position
        holes = trace.holes
        here, ahead = (bisect_right(holes, start + step, key=itemgetter(0)) for step in (0, 1))
        if here < ahead:
            self._forget({hole.process for hole in holes[here:ahead]})
        end = min(last, holes[ahead].next_event - 1) if ahead < len(holes) else last
        with without_cycle_collection():
            count = self._feed(trace.events(start + 1, end, most))
        totals.events += count
        if count < most:
            totals.last_event = max(end, start)
        if trace.generation != self._generation:
            self._generation = trace.generation
            clear_caches()
        return self.position - start

    def _feed(self, events: Iterable[tuple[int, Event]]) -> int:
        totals, layers, queues = self._totals, self._totals.layers, self._totals.queues
        last_events = totals.last_events
        count, current, saw_ggml = 0, None, "ggml" in layers
        for process, event in events:
            if process != current:
                current, feed = process, self._detector(process).feed
            last_events[process] = event
            count += 1
            if call := event.call:
                if call.layer not in layers:
                    layers.append(call.layer)
            elif not saw_ggml and event.operation not in _WITHOUT_A_CALL:
                saw_ggml = True
                layers.append("ggml")
            if event.operation in QUEUED_WORK and event.queue:
                totals.queued_operations += 1
                if event.operation is _GRAPH_LAUNCH and not event.related:
                    totals.graph_launches += 1
                if event.queue not in queues:
                    queues[event.queue] = Depth()
            feed(event)
        if count:
            totals.last_event = event.id
        return count

    def _detector(self, process: int) -> Detector:
        if process not in self._detectors:
            if process not in self._trace.processes:
                raise DamagedTraceError("an event belongs to no process")
            self._detectors[process] = Detector(self._counter)
        return self._detectors[process]

    def _forget(self, processes: set[int | None]) -> None:
        for process in list(self._detectors):
            if process in processes or None in processes:
                self._note_depths(self._detectors.pop(process))
        if not self._detectors:
            self._counter.end_process()

    def _note_depths(self, detector: Detector) -> None:
        queues = self._totals.queues
        for queue, depth in detector.depths.items():
            if depth.graphs > queues.get(queue, Depth()).graphs:
                queues[queue] = depth
