"""Fills an index with what the detector concludes."""

import sqlite3
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from ...tracer.events import Event, EventId, Footprint, Queue
from ...tracer.progress import Progress
from ...tracer.reader import Trace
from ..analysis import Site, analyse
from ..clocks import Edge
from ..order import Conflicts, Observer
from ..overlaps import Overlap
from .contents import HOST, SCHEMA, Lane, Summary

_BATCH = 20_000
_PER_OCCURRENCE = {"earlier", "later", "overlaps", "newest_ordered", "count"}

Actor = Queue | None


class IndexWriteError(Exception):
    """The index cannot be written. That says nothing about the trace."""


def build(trace: Trace, connection: sqlite3.Connection, progress: Progress) -> Summary:
    writer = _Writer(connection)
    analysis = analyse(trace, progress, writer)
    writer.flush()
    merged: dict[Hashable, tuple[Site, int]] = {}
    for site in analysis.sites:
        earlier, later = site.earlier, site.later
        shape = writer.shape(earlier.event, earlier.queue, later.event, later.queue, site.overlaps)
        rest = repr([value for name, value in vars(site).items() if name not in _PER_OCCURRENCE])
        first, _ = merged.setdefault((shape, rest), (replace(site, count=0), shape))
        first.count += site.count
    analysis.sites = [site for site, _ in merged.values()]
    return Summary(analysis, [queue for queue in writer.lanes if queue], list(merged.values()))


class _Writer(Observer):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.lanes: dict[Actor, Lane] = {None: HOST}
        self._pending: dict[Queue, deque[Event]] = defaultdict(deque)
        # For a waiter and a queue: the newest operation waited for, and by which event.
        self._waits: dict[tuple[Actor, Queue], tuple[EventId, EventId]] = {}
        self._shapes: dict[Hashable, int] = {}
        self._shape_of_site: dict[Hashable, int] = {}
        self._totals: Counter[int] = Counter()
        try:
            connection.executescript(SCHEMA)
        except sqlite3.Error as error:
            raise IndexWriteError(error) from error

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        if actor:
            self._lane(actor)
            self._pending[actor].append(event)

    def edge(self, edge: Edge) -> None:
        mark, cause = edge.mark, edge.cause.id
        lanes = self._lane(edge.waiter), self._lane(mark.queue)
        self._add("edges", (cause, *lanes, mark.event.id, edge.rule))
        for queue, newest in mark.clock.items():
            if newest > self._waits.get((edge.waiter, queue), (0, 0))[0]:
                self._waits[edge.waiter, queue] = newest, cause
            pending = self._pending[queue]
            while edge.waiter is None and pending and pending[0].id <= newest:
                self._add_span(queue, pending.popleft(), cause)

    def conflicts(self, conflicts: Conflicts) -> None:
        queue, actor = conflicts.pattern.queue, conflicts.later_actor
        earlier, later = conflicts.earlier, conflicts.later
        accesses = conflicts.later_footprint, conflicts.variant
        site = (conflicts.pattern, later.operation, later.stack, actor, accesses)
        if site not in self._shape_of_site:
            self._shape_of_site[site] = self.shape(earlier, queue, later, actor, conflicts.overlaps)
        shape = self._shape_of_site[site]
        _, wait = max(self._waits.get((waiter, queue), (0, 0)) for waiter in (None, actor))
        where = (shape, later.id, earlier.id, self._lane(actor), self._lane(queue))
        self._totals[shape] += len(conflicts.positions)
        self._add("occurrences", (*where, len(conflicts.positions), wait, self._totals[shape]))

    def shape(
        self, earlier: Event, queue: Actor, later: Event, actor: Actor, overlaps: Sequence[Overlap]
    ) -> int:
        """Numbers all that a gate can see of a conflict: everything but its time and bytes."""
        sides = (earlier.operation, earlier.stack, queue, later.operation, later.stack, actor)
        tensors = frozenset(
            (one.kind, one.earlier.tensor, one.later.tensor, one.is_certain) for one in overlaps
        )
        return self._shapes.setdefault((sides, tensors), len(self._shapes))

    def end_process(self) -> None:
        for queue, pending in self._pending.items():
            while pending:
                self._add_span(queue, pending.popleft(), None)

    def flush(self) -> None:
        try:
            for table, rows in self._rows.items():
                slots = ", ".join("?" * len(rows[0]))
                self._connection.executemany(
                    f"INSERT OR IGNORE INTO {table} VALUES ({slots})", rows
                )
        except sqlite3.Error as error:
            raise IndexWriteError(error) from error
        self._rows.clear()

    def _lane(self, actor: Actor) -> Lane:
        return self.lanes.setdefault(actor, len(self.lanes))

    def _add_span(self, queue: Queue, event: Event, until: EventId | None) -> None:
        self._add("spans", (self.lanes[queue], event.id, str(event.operation), until))

    def _add(self, table: str, row: tuple[Any, ...]) -> None:
        rows = self._rows[table]
        rows.append(row)
        if len(rows) >= _BATCH:
            self.flush()
