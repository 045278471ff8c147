"""Runs the detector over a whole trace."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ..tracer.events import (
    QUEUED_WORK,
    Event,
    EventId,
    Footprint,
    Gap,
    Operation,
    Queue,
    QueueKind,
    Run,
    Stack,
)
from ..tracer.progress import SILENT, Progress
from ..tracer.reader import Trace
from .clocks import Edge
from .detector import Detector, Pending
from .order import Conflicts, Observer
from .overlaps import Overlap
from .rules import BACKEND_RULES, is_verified
from .runtime_rules import undocumented_behaviour

_PROGRESS_INTERVAL = 20_000
_LAYERS = ("ggml", "cuda", "hip", "host")
_WITHOUT_A_CALL = (Operation.HOST_STORE, Operation.WAIT_END, Operation.WAIT_FAILED)


class Side(NamedTuple):
    """One of the two operations of a conflict."""

    event: Event
    queue: Queue | None
    stack: Stack

    @property
    def actor(self) -> str:
        return self.queue.name if self.queue else "host"


@dataclass
class Site:
    """Conflicts that differ only in when they happened. The sides are those of the first."""

    earlier: Side
    later: Side
    overlaps: tuple[Overlap, ...]
    newest_ordered: EventId
    rules_are_verified: bool
    undocumented: tuple[str, ...] = ()
    """The behaviour that these conflicts rest on and that no vendor promises."""
    count: int = 0


@dataclass
class Coverage:
    events: int = 0
    graph_launches: int = 0
    queued_operations: int = 0
    queues: set[Queue] = field(default_factory=set)
    """Those that were given work."""
    gaps: list[Gap] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)

    def count(self, event: Event) -> None:
        self.events += 1
        if event.call:
            self._add_layer(event.call.layer)
        elif event.operation not in _WITHOUT_A_CALL:
            self._add_layer("ggml")
        if event.queue and event.operation in QUEUED_WORK:
            self.queued_operations += 1
            self.graph_launches += event.operation is Operation.GRAPH_LAUNCH and not event.related
            self.queues.add(event.queue)
            self._add_layer("host")  # Stores are watched only under work on a queue.

    def _add_layer(self, layer: str) -> None:
        if layer not in self.layers:
            self.layers.append(str(layer))


@dataclass
class Analysis:
    run: Run
    coverage: Coverage
    sites: list[Site] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    cut_short: list[str] = field(default_factory=list)
    """The programs whose recording ends with work pending, and not by their own exit."""


def analyse(
    trace: Trace, progress: Progress = SILENT, observer: Observer | None = None
) -> Analysis:
    analysis = Analysis(trace.run, Coverage(gaps=list(trace.gaps)))
    coverage = analysis.coverage
    observer = observer or Observer()
    sites = _Sites(trace, observer)
    for process_id, events in groupby(trace.events(), itemgetter(0)):
        detector = Detector(sites)
        for _, event in events:
            if coverage.events % _PROGRESS_INTERVAL == 0:
                progress.advance("Analysing", coverage.events, trace.event_count)
            coverage.count(event)
            detector.feed(event)
        observer.end_process()
        pending = detector.pending()
        analysis.pending += pending
        if pending and not trace.processes[process_id].finished:
            analysis.cut_short.append(trace.processes[process_id].program)
    analysis.sites = sites.all()
    coverage.gaps += _unverified_backends(coverage.queues)
    coverage.layers.sort(key=_LAYERS.index)
    return analysis


class _Sites(Observer):
    """Gathers the conflicts, and passes all that it is told on to another observer."""

    def __init__(self, trace: Trace, observer: Observer) -> None:
        self._trace = trace
        self._observer = observer
        self._sites: dict[Hashable, Site] = {}

    def operation(self, event: Event, actor: Queue | None, footprint: Footprint) -> None:
        self._observer.operation(event, actor, footprint)

    def edge(self, edge: Edge) -> None:
        self._observer.edge(edge)

    def conflicts(self, conflicts: Conflicts) -> None:
        self._observer.conflicts(conflicts)
        later, actor = conflicts.later, conflicts.later_actor
        key = (
            conflicts.pattern,
            later.operation,
            later.stack,
            actor,
            conflicts.later_footprint,
            conflicts.variant,
        )
        if key not in self._sites:
            self._sites[key] = Site(
                self._side(conflicts.earlier, conflicts.pattern.queue),
                self._side(later, actor),
                conflicts.overlaps,
                conflicts.newest_ordered,
                is_verified(conflicts.earlier) and is_verified(later),
                undocumented_behaviour(conflicts.earlier, later, conflicts.pattern.queue, actor),
            )
        self._sites[key].count += len(conflicts.positions)

    def all(self) -> list[Site]:
        return list(self._sites.values())

    def _side(self, event: Event, queue: Queue | None) -> Side:
        return Side(event, queue, self._trace.stack(event.stack))


def _unverified_backends(queues: set[Queue]) -> list[Gap]:
    backends = {queue.backend for queue in queues if queue.kind is QueueKind.BACKEND}
    return [
        Gap(
            "rules",
            f"the ordering rules of the {backend or 'unnamed'} backend are not verified, so "
            "findings that involve its transfers or frees are only possible",
        )
        for backend in sorted(backends - BACKEND_RULES.keys())
    ]
