"""Runs a detector over each process's events, and keeps count of what they conclude."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from ...tracer.errors import DamagedTraceError
from ...tracer.hot_loops import without_cycle_collection
from ...tracer.progress import SILENT, Progress
from ...tracer.trace.events import QUEUED_WORK, Event, EventId, Footprint, Operation, Queue
from ...tracer.trace.folds import Loop
from ...tracer.trace.reader import Trace, open_trace
from ..core.conflict import Conflict
from ..core.order import Edge, Observer
from ..core.state import Comparisons, State
from ..findings.identity import DistinctConflicts, described
from ..rules.detector import Depth, Detector, clear_caches
from .loops import LoopObserver, SkipPlanner
from .outstanding import OpenWait, Pending
from .result import Analysis, Coverage, conclude
from .stored import analyzer_version, from_rows

_SLICE = 4096
"""How many events are read between looks at the clock and the caches."""
_WITHOUT_A_CALL = frozenset(
    {
        Operation.HOST_STORE,
        Operation.HOST_READ,
        Operation.HOST_FREE,
        Operation.WAIT_END,
        Operation.WAIT_FAILED,
        Operation.WAIT_IGNORED,
    }
)
_NO_HOLE = 2**63
_NEXT_EVENT = attrgetter("next_event")


class _ConflictCounter(Observer):
    """Gathers the conflicts, and passes all that it is told on to another observer."""

    def __init__(self, observer: Observer | None) -> None:
        self.follows_order = observer is not None and observer.follows_order
        self.observer = observer or LoopObserver()
        self.distinct = DistinctConflicts()

    def operation(self, event: Event, actor: Queue | None, footprint: Footprint) -> None:
        self.observer.operation(event, actor, footprint)

    def edge(self, edge: Edge) -> None:
        self.observer.edge(edge)

    def conflict(self, conflict: Conflict) -> None:
        self.observer.conflict(conflict)
        self.distinct.add(conflict)


class Analyser:
    """Is fed a trace's events as they are decoded, or reads them from it.

    Where events are missing, it forgets all pending work. That can miss a conflict, and cannot make
    one up: whatever orders two operations happens between them.
    """

    def __init__(
        self,
        trace: Trace,
        observer: Observer | None = None,
        new_detector: Callable[[Observer], Detector] = Detector,
    ) -> None:
        self.trace = trace
        self._new_detector = new_detector
        self.position: EventId = 0
        """The last event that has been analysed."""
        self._counter = _ConflictCounter(observer)
        self._detectors: dict[int, Detector] = {}
        self._counted = Coverage()
        self._depths: dict[Queue, Depth] = {}
        self._last_events: dict[int, Event] = {}
        self._generation = trace.generation
        self._planner = SkipPlanner(trace.folds)
        told = self._counter.observer
        may_skip = new_detector is Detector
        self._loop_observer = told if may_skip and isinstance(told, LoopObserver) else None
        """None if every event has to be analysed."""

    @property
    def conflicts(self) -> list[Conflict]:
        """The distinct ones so far, without their stacks. The list only ever grows."""
        return self._counter.distinct.conflicts

    def feed(self, events: Iterable[Event]) -> None:
        """Takes the next events. The trace must know their processes, and the holes among them."""
        if self._generation != self.trace.generation:
            self._generation = self.trace.generation
            clear_caches()
        counted, layers, last_events = self._counted, self._counted.layers, self._last_events
        graph_launch, saw_ggml = Operation.GRAPH_LAUNCH, "ggml" in layers
        count = process = next_hole = 0
        for event in events:
            if event.process != process or event.id >= next_hole:
                next_hole, process = self._cross_holes(event.id), event.process
                feed = self._detector(process).feed
            last_events[process] = event
            count += 1
            if call := event.call:
                if call.layer not in layers:
                    layers.append(call.layer)
            elif not saw_ggml and event.operation not in _WITHOUT_A_CALL:
                saw_ggml = True
                layers.append("ggml")
            if event.operation in QUEUED_WORK and event.queue:
                counted.queued_operations += 1
                counted.queues.add(event.queue)
                if event.operation is graph_launch and not event.related:
                    counted.graph_launches += 1
            feed(event)
        if count:
            counted.events += count
            self.position = event.id

    def advance(self, most: int = _SLICE, last: EventId | None = None) -> bool:
        """Reads about so many events from the trace. Returns whether it has reached the last."""
        start, last = self.position, self.trace.last_event if last is None else last
        observer, loop = self._loop_observer, None
        if observer:
            first = max(start, self._planner.next_try)
            loop = self.trace.folds.next_loop(first, min(start + most, last - 1), last)
        with without_cycle_collection():
            if observer and loop and loop.first == start:
                self._go_through(loop, observer)
            else:
                self.feed(self.trace.events(start + 1, loop.first if loop else last, most))
        return not start < self.position < last

    def read_to(self, last: EventId) -> None:
        while not self.advance(last=last):
            pass

    def catch_up(self, progress: Progress = SILENT) -> None:
        start = self.trace.trimming.first_kept if self.trace.trimming else 1
        while self.position < self.trace.last_event:
            progress.advance(
                "Analysing", max(self.position - start, 0), self.trace.last_event - start
            )
            self.advance()

    def resume(self) -> bool:
        """Takes over a trimmed trace's results, and catches up with the trace.

        Returns False if work was pending whose order the dropped events would have told.
        """
        is_whole = True
        if trimming := self.trace.trimming:
            stored = from_rows(self.trace, self.trace.results())
            unfinished = [one.event.id for one in stored.pending + stored.open_waits]
            oldest = min(unfinished, default=trimming.last_event + 1)
            is_whole = oldest >= trimming.first_kept
            self.position = max(oldest, trimming.first_kept) - 1
            self.read_to(trimming.last_event)
            self._counter.distinct = DistinctConflicts(stored.conflicts)
            self._counted = stored.coverage
            self._depths = {one.queue: Depth(one.graphs, one.event) for one in stored.backlogs}
            self._last_events = {one.process.id: one.event for one in stored.last_calls}
        self.catch_up()
        return is_whole

    def described_conflicts(self) -> list[Conflict]:
        return [described(conflict, self.trace.stack) for conflict in self.conflicts]

    def open_waits(self) -> list[OpenWait]:
        waits = (wait for detector in self._detectors.values() for wait in detector.open_waits())
        return sorted(
            (OpenWait.of(self.trace, *wait) for wait in waits), key=attrgetter("event.id")
        )

    def analysis(self) -> Analysis:
        """What the events so far show."""
        pending = []
        for process, detector in self._detectors.items():
            self._note_depths(detector)
            pending += [Pending(*one, self.trace.processes[process]) for one in detector.pending()]
        return conclude(
            self.trace,
            replace(self._counted, queues=set(self._counted.queues)),
            self.described_conflicts(),
            sorted(pending, key=attrgetter("event.id")),
            self.open_waits(),
            self._depths,
            self._last_events.values(),
        )

    def _go_through(self, loop: Loop, observer: LoopObserver) -> None:
        """Analyses the next step, and leaves out those after it if it turns out to be a model."""
        model, detector = self.position + 1, self._detector(loop.process)
        if not (period := self._planner.period_to_try(loop)):
            self.feed(self.trace.events(model, model))
            return
        before, counts, compared = self._state(detector, observer), self._counts(), Comparisons()
        observer.begin_model()
        detector.note_comparisons(compared)
        self.feed(self.trace.events(model, model + period - 1))
        detector.note_comparisons(None)
        if skip := self._planner.plan(model, before, self._state(detector, observer), compared):
            self._count_again(counts, skip.steps)
            observer.begin_skip(skip)
            following = self.trace.events(skip.first + skip.size, skip.restored_by)
            self.feed(map(skip.as_shortened, following))
        observer.end_skip()

    def _state(self, detector: Detector, observer: LoopObserver) -> State:
        state = detector.state()
        observer.describe(state)
        return state

    def _counts(self) -> tuple[Coverage, list[int]]:
        return replace(self._counted), self._counter.distinct.counts()

    def _count_again(self, earlier: tuple[Coverage, list[int]], times: int) -> None:
        """Adds what has been counted since, so many times more."""
        (then, conflicts), now = earlier, self._counted
        now.events += times * (now.events - then.events)
        now.queued_operations += times * (now.queued_operations - then.queued_operations)
        now.graph_launches += times * (now.graph_launches - then.graph_launches)
        self._counter.distinct.count_again(conflicts, times)

    def _detector(self, process: int) -> Detector:
        if process not in self._detectors:
            if self.trace.processes[process].id != process:
                raise DamagedTraceError("an event belongs to no process")
            self._detectors[process] = self._new_detector(self._counter)
        return self._detectors[process]

    def _cross_holes(self, event: EventId) -> EventId:
        """Moves on to an event. Returns the one that follows the next hole."""
        holes = self.trace.holes
        behind, ahead = (
            bisect_right(holes, one, key=_NEXT_EVENT) for one in (self.position, event)
        )
        self.position = event
        if processes := {hole.process for hole in holes[behind:ahead]}:
            for process in list(self._detectors):
                if process in processes or None in processes:
                    self._note_depths(self._detectors.pop(process))
            if not self._detectors:
                self._counter.observer.end_process()
        return holes[ahead].next_event if ahead < len(holes) else _NO_HOLE

    def _note_depths(self, detector: Detector) -> None:
        for queue, depth in detector.depths.items():
            if queue not in self._depths or depth.graphs > self._depths[queue].graphs:
                self._depths[queue] = depth


def stored_analysis(trace: Trace) -> Analysis | None:
    """The analysis that a trimmed trace stores, dropped events included. None for any other."""
    return from_rows(trace, trace.results()) if trace.trimming else None


def analyse(
    trace: Trace, progress: Progress = SILENT, observer: Observer | None = None
) -> Analysis:
    """What a trace shows. An observer is told only of the events that the trace still holds."""
    if not observer and trace.concluded_by and trace.concluded_by == analyzer_version():
        return from_rows(trace, trace.results())
    analyser = Analyser(trace, observer)
    if observer or not trace.trimming:
        analyser.catch_up(progress)
    if observer:
        observer.end_process()
    return stored_analysis(trace) or analyser.analysis()


def analyse_file(path: Path, progress: Progress = SILENT) -> Analysis:
    with open_trace(path) as trace:
        return analyse(trace, progress)
