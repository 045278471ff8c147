"""Questions about a stretch of a trace. Each costs a few seeks, however long the trace is."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import NamedTuple

from ...tracer.trace.events import EventId, Operation, Queue
from ...tracer.trace.reader import LAST_ID
from ..analysis.result import Analysis
from ..core.conflict import Conflict
from .lookup import Lookup
from .tables import EDGES, OCCURRENCES, SPANS, IndexTables, Row

Lane = int
"""0 for the host; a queue's place in `Index.queues`, from 1."""
HOST: Lane = 0


class Span(NamedTuple):
    """An operation on a queue, for as long as it is pending."""

    lane: Lane
    event: EventId
    operation: Operation
    until: EventId | None
    """The event by which the host had waited for it; None if it has not."""
    is_cut: bool = False
    """Whether `until` is only the last event before some that the trace has dropped."""

    def reaches(self, event: EventId) -> bool:
        return self.until is None or self.until >= event


class Wait(NamedTuple):
    """From `cause` on, `waiter` comes after all that `lane` was given up to `mark`."""

    cause: EventId
    waiter: Lane
    lane: Lane
    mark: EventId
    rule: str


class Occurrence(NamedTuple):
    later: EventId
    earlier: EventId
    later_lane: Lane
    earlier_lane: Lane
    conflicts: int
    """With `earlier`, and with its repeats before it."""
    last_wait: EventId
    """The last event that ordered any of the earlier queue's work before `later`; 0 if none."""


class Index:
    """An analysis, with the spans, waits and occurrences of conflicts that led to it.

    A conflict's shape is the number under which its occurrences are stored.
    """

    def __init__(
        self,
        tables: IndexTables,
        lookup: Lookup,
        analysis: Analysis,
        queues: list[Queue],
        shapes: list[int],
        last_event: EventId,
    ) -> None:
        self.tables, self.lookup, self.analysis = tables, lookup, analysis
        self.queues, self.last_event = queues, last_event
        self._shapes = dict(zip(map(id, analysis.conflicts), shapes, strict=True))

    @property
    def queue_lanes(self) -> range:
        return range(1, len(self.queues) + 1)

    def spans(self, lane: Lane, first: EventId, last: EventId, most: int) -> list[Span]:
        """The newest that are pending in that stretch, oldest first. A queue retires in order."""
        rows = islice(self.tables.rows(SPANS, lane, 0, last, forward=False), most)
        spans = (Span(lane, event, Operation(name), *end) for _, event, name, *end in rows)
        return list(takewhile(lambda span: span.reaches(first), spans))[::-1]

    def span(self, event: EventId) -> Span | None:
        spans = (span for lane in self.queue_lanes for span in self.spans(lane, event, event, 1))
        return next((span for span in spans if span.event == event), None)

    def waits(self, first: EventId, last: EventId, most: int | None = None) -> list[Wait]:
        return [Wait(*row[1:]) for row in islice(self.tables.rows(EDGES, 0, first, last), most)]

    def shapes(self, conflicts: Iterable[Conflict]) -> list[int]:
        return sorted({self._shapes[id(conflict)] for conflict in conflicts})

    def example(self, conflict: Conflict) -> Occurrence:
        """The occurrence of the conflict's own two events. Trimming may have hidden its wait."""
        later = conflict.later.event.id
        for found in self.occurrences([self._shapes[id(conflict)]], later, later):
            if found.earlier == conflict.earlier.event.id:
                return found
        lanes = [
            [None, *self.queues].index(side.queue) for side in (conflict.later, conflict.earlier)
        ]
        return Occurrence(
            conflict.later.event.id, conflict.earlier.event.id, lanes[0], lanes[1], 1, 0
        )

    def step(self, shapes: Sequence[int], event: EventId, forward: bool) -> Occurrence | None:
        """The nearest occurrence beyond an event, with the last operation that conflicts."""
        first, last = (event + 1, LAST_ID) if forward else (0, event - 1)
        nearest = [row[1] for row in self._nearest(shapes, first, last, forward)]
        if not nearest:
            return None
        later = min(nearest) if forward else max(nearest)
        found = self.occurrences(shapes, later, later)
        return max(found)._replace(conflicts=sum(one.conflicts for one in found))

    def occurrences(
        self, shapes: Sequence[int], first: EventId, last: EventId, most: int | None = None
    ) -> list[Occurrence]:
        rows = chain(*(self.tables.rows(OCCURRENCES, shape, first, last) for shape in shapes))
        return [Occurrence(*row[1:-1]) for row in islice(rows, most)]

    def conflicts_up_to(self, shapes: Sequence[int], event: EventId) -> int:
        return sum(
            max(row[-1] for row in self.tables.rows(OCCURRENCES, shape, later, later))
            for shape, later, *_ in self._nearest(shapes, 0, event, forward=False)
        )

    def _nearest(
        self, shapes: Sequence[int], first: EventId, last: EventId, forward: bool
    ) -> Iterator[Row]:
        """Each shape's first row from one end of a stretch."""
        for shape in shapes:
            yield from islice(self.tables.rows(OCCURRENCES, shape, first, last, forward), 1)
