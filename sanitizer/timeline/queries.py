"""Questions about a stretch of a trace. Each costs a few seeks, however long the trace is."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import EventId, Operation, Queue
from ..analysis.result import Analysis
from ..core.conflict import Conflict
from .lookup import Lookup

Lane = int
"""0 for the host; a queue's place in `Index.queues`, from 1."""
HOST: Lane = 0

_OCCURRENCE = "later, earlier, later_lane, earlier_lane, conflicts, last_wait"


class DamagedIndexError(HazardTraceError):
    pass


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
        connection: sqlite3.Connection,
        lookup: Lookup,
        analysis: Analysis,
        queues: list[Queue],
        shapes: list[int],
        last_event: EventId,
    ) -> None:
        self.connection, self.lookup, self.analysis = connection, lookup, analysis
        self.queues, self.last_event = queues, last_event
        self._shapes = dict(zip(map(id, analysis.conflicts), shapes, strict=True))

    @property
    def queue_lanes(self) -> range:
        return range(1, len(self.queues) + 1)

    def spans(self, lane: Lane, first: EventId, last: EventId, most: int) -> list[Span]:
        """The newest that are pending in that stretch, oldest first. A queue retires in order."""
        rows = self._rows(
            "SELECT * FROM spans WHERE lane = ? AND event <= ? ORDER BY event DESC LIMIT ?",
            (lane, last, most),
        )
        spans = (Span(lane, event, Operation(name), *end) for _, event, name, *end in rows)
        return list(takewhile(lambda span: span.reaches(first), spans))[::-1]

    def span(self, event: EventId) -> Span | None:
        spans = (span for lane in self.queue_lanes for span in self.spans(lane, event, event, 1))
        return next((span for span in spans if span.event == event), None)

    def waits(self, first: EventId, last: EventId, most: int = -1) -> list[Wait]:
        sql = "SELECT * FROM edges WHERE cause BETWEEN ? AND ? LIMIT ?"
        return [Wait(*row) for row in self._rows(sql, (first, last, most))]

    def shapes(self, conflicts: Iterable[Conflict]) -> list[int]:
        return sorted({self._shapes[id(conflict)] for conflict in conflicts})

    def example(self, conflict: Conflict) -> Occurrence:
        """The occurrence of the conflict's own two events. Trimming may have hidden its wait."""
        rows = self._rows(
            f"SELECT {_OCCURRENCE} FROM occurrences WHERE shape = ? AND later = ? AND earlier = ?",
            (self._shapes[id(conflict)], conflict.later.event.id, conflict.earlier.event.id),
        )
        if rows:
            return Occurrence(*rows[0])
        lanes = [
            [None, *self.queues].index(side.queue) for side in (conflict.later, conflict.earlier)
        ]
        return Occurrence(
            conflict.later.event.id, conflict.earlier.event.id, lanes[0], lanes[1], 1, 0
        )

    def step(self, shapes: Sequence[int], event: EventId, forward: bool) -> Occurrence | None:
        """The nearest occurrence beyond an event, with the last operation that conflicts."""
        beyond, order = (">", "ASC") if forward else ("<", "DESC")
        sql = f"""SELECT later FROM occurrences WHERE shape = ? AND later {beyond} ?
                  ORDER BY later {order} LIMIT 1"""
        nearest = [row[0] for shape in shapes for row in self._rows(sql, (shape, event))]
        if not nearest:
            return None
        later = min(nearest) if forward else max(nearest)
        found = self.occurrences(shapes, later, later)
        return max(found)._replace(conflicts=sum(one.conflicts for one in found))

    def occurrences(
        self, shapes: Sequence[int], first: EventId, last: EventId, most: int = -1
    ) -> list[Occurrence]:
        rows = self._rows(
            f"""SELECT {_OCCURRENCE} FROM occurrences WHERE shape IN ({", ".join(map(str, shapes))})
                AND later BETWEEN ? AND ? LIMIT ?""",
            (first, last, most),
        )
        return [Occurrence(*row) for row in rows]

    def conflicts_up_to(self, shapes: Sequence[int], event: EventId) -> int:
        sql = """SELECT coalesce(max(so_far), 0) FROM occurrences WHERE shape = ?1 AND later =
                 (SELECT max(later) FROM occurrences WHERE shape = ?1 AND later <= ?2)"""
        return sum(self._rows(sql, (shape, event))[0][0] for shape in shapes)

    def _rows(self, sql: str, parameters: tuple[int, ...]) -> list[Any]:
        try:
            return self.connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise DamagedIndexError(
                f"the cached analysis was damaged ({error}) and has been removed; try again"
            ) from error
