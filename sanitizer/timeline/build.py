"""Fills an index with what the detector concludes."""

import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from ...tracer.progress import Progress
from ...tracer.trace.events import Event, EventId, Footprint, Queue
from ...tracer.trace.reader import Trace
from ..analysis.outstanding import Pending
from ..analysis.result import Analyser
from ..core.conflict import Conflict
from ..core.order import Actor, Edge, Observer
from ..findings.identity import DistinctConflicts
from .contents import HOST, SCHEMA, Lane, Summary

_BATCH = 2_000
_INSERTS = {
    "edges": "INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?, ?)",
    "occurrences": "INSERT OR IGNORE INTO occurrences VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    "spans": "INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?)",
}


class IndexWriteError(Exception):
    """The index cannot be written. That says nothing about the trace."""


class Builder:
    """Can go on when the trace has grown."""

    def __init__(self, trace: Trace, connection: sqlite3.Connection) -> None:
        self._trace = trace
        self._writer = _Writer(connection)
        self.analyser = Analyser(trace, self._writer)

    def summary(self) -> Summary:
        """Of the events so far, all of which the index then holds."""
        analysis, writer = self.analyser.analysis(), self._writer
        writer.add_pending()
        if self._trace.summary and not self._trace.is_live:
            writer.add_pending_across_holes(analysis.pending)
        writer.flush()
        for queue in sorted(analysis.coverage.queues, key=lambda queue: queue.id):
            writer.lane(queue)
        shapes = list(map(writer.distinct.number, analysis.conflicts))
        queues = [queue for queue in writer.lanes if queue]
        return Summary(analysis, queues, shapes, self.analyser.position)


def build(trace: Trace, connection: sqlite3.Connection, progress: Progress) -> Summary:
    builder = Builder(trace, connection)
    builder.analyser.advance(progress)
    return builder.summary()


class _Writer(Observer):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.lanes: dict[Actor, Lane] = {None: HOST}
        self._pending: dict[Queue, deque[Event]] = defaultdict(deque)
        self._newest: EventId = 0
        self._pending_added: EventId = 0
        # For a waiter and a queue: the newest operation waited for, and by which event.
        self._waits: dict[tuple[Actor, Actor], tuple[EventId, EventId]] = {}
        self.distinct = DistinctConflicts()
        try:
            connection.executescript(SCHEMA)
        except sqlite3.Error as error:
            raise IndexWriteError(error) from error

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        self._newest = event.id
        if actor:
            self.lane(actor)
            self._pending[actor].append(event)

    def edge(self, edge: Edge) -> None:
        token, cause = edge.token, edge.cause.id
        lanes = self.lane(edge.waiter), self.lane(token.queue)
        self._add("edges", (cause, *lanes, token.event.id, edge.rule))
        for queue, newest in token.clock.items():
            if newest > self._waits.get((edge.waiter, queue), (0, 0))[0]:
                self._waits[edge.waiter, queue] = newest, cause
            pending = self._pending[queue]
            while edge.waiter is None and pending and pending[0].id <= newest:
                self._add_span(queue, pending.popleft(), cause)

    def conflict(self, conflict: Conflict) -> None:
        (earlier, queue, _), (later, actor, _) = conflict.earlier, conflict.later
        number = self.distinct.add(conflict)
        _, wait = max(self._waits.get((waiter, queue), (0, 0)) for waiter in (None, actor))
        where = (number, later.id, earlier.id, self.lane(actor), self.lane(queue))
        so_far = self.distinct.conflicts[number].count
        self._add("occurrences", (*where, conflict.count, wait, so_far))

    def end_process(self) -> None:
        """Here it always means a hole, behind which nothing is known of the pending work."""
        for queue, pending in self._pending.items():
            for event in pending:
                self._add_span(queue, event, self._newest, is_cut=True)
        self._pending.clear()
        self._waits.clear()

    def add_pending(self) -> None:
        """Each gets its end if it is waited for later."""
        for queue, pending in self._pending.items():
            for event in takewhile(lambda one: one.id > self._pending_added, reversed(pending)):
                self._add_span(queue, event, None)
        self._pending_added = self._newest

    def add_pending_across_holes(self, pending: Iterable[Pending]) -> None:
        for one in pending:
            self._add_span(one.queue, one.event, None)

    def flush(self) -> None:
        try:
            for table, rows in self._rows.items():
                self._connection.executemany(_INSERTS[table], rows)
        except sqlite3.Error as error:
            raise IndexWriteError(error) from error
        self._rows.clear()

    def lane(self, actor: Actor) -> Lane:
        return self.lanes.setdefault(actor, len(self.lanes))

    def _add_span(
        self, queue: Queue, event: Event, until: EventId | None, is_cut: bool = False
    ) -> None:
        self._add("spans", (self.lane(queue), event.id, str(event.operation), until, is_cut))

    def _add(self, table: str, row: tuple[Any, ...]) -> None:
        rows = self._rows[table]
        rows.append(row)
        if len(rows) >= _BATCH:
            self.flush()
