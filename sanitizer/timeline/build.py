"""Fills an index with what the detector concludes."""

import os
import sqlite3
from collections import defaultdict, deque
from itertools import takewhile
from typing import Any

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import Event, EventId, Footprint, Queue
from ...tracer.trace.reader import Trace
from ..analysis.analyser import Analyser, stored_analysis
from ..core.conflict import Conflict
from ..core.order import Actor, Edge, Observer
from ..findings.identity import DistinctConflicts
from .lookup import Lookup
from .queries import HOST, Index, Lane

_SCHEMA = """
CREATE TABLE spans (lane INT, event INT, operation TEXT, until INT, is_cut INT,
                    PRIMARY KEY (lane, event)) WITHOUT ROWID;
CREATE TABLE edges (cause INT, waiter INT, lane INT, mark INT, rule TEXT,
                    PRIMARY KEY (cause, waiter, lane, mark)) WITHOUT ROWID;
CREATE TABLE occurrences (shape INT, later INT, earlier INT, later_lane INT, earlier_lane INT,
                          conflicts INT, last_wait INT, so_far INT,
                          PRIMARY KEY (shape, later, earlier)) WITHOUT ROWID;
"""
_INSERTS = {
    "edges": "INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?, ?)",
    "occurrences": "INSERT OR IGNORE INTO occurrences VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    "spans": "INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?)",
}
_BATCH = 2_000


class Builder(Observer):
    """Advance its analyser, and then ask for the index. It can go on when the trace has grown."""

    def __init__(self, trace: Trace) -> None:
        self.analyser = Analyser(trace, self)
        # SQLite holds a nameless database in memory, and moves it to a temporary file if it grows.
        folders = (os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp")
        may_write = any(os.access(folder, os.W_OK) for folder in folders)
        self._connection = sqlite3.connect("" if may_write else ":memory:")
        self._connection.executescript(_SCHEMA)
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._lanes: dict[Actor, Lane] = {None: HOST}
        self._pending: dict[Queue, deque[Event]] = defaultdict(deque)
        self._newest: EventId = 0
        self._pending_added: EventId = 0
        # For a waiter and a queue: the newest operation waited for, and by which event.
        self._waits: dict[tuple[Actor, Actor], tuple[EventId, EventId]] = {}
        self._distinct = DistinctConflicts()

    def close(self) -> None:
        self._connection.close()

    def index(self, lookup: Lookup) -> Index:
        """The index of the events so far. A pending span gets its end when it is waited for."""
        trace = self.analyser.trace
        analysis = stored_analysis(trace) or self.analyser.analysis()
        for queue, pending in self._pending.items():
            for event in takewhile(lambda one: one.id > self._pending_added, reversed(pending)):
                self._add_span(queue, event, None)
        self._pending_added = self._newest
        if trace.trimming and not trace.is_live:
            for one in analysis.pending:  # The holes have hidden that these never ended.
                self._add_span(one.queue, one.event, None)
        self._flush()
        for queue in sorted(analysis.coverage.queues, key=lambda queue: queue.id):
            self._lane(queue)
        for conflict in analysis.conflicts:  # Stored results can name a queue that no event does.
            self._lane(conflict.earlier.queue)
            self._lane(conflict.later.queue)
        shapes = list(map(self._distinct.number, analysis.conflicts))
        queues = [queue for queue in self._lanes if queue]
        return Index(self._connection, lookup, analysis, queues, shapes, self.analyser.position)

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        self._newest = event.id
        if actor:
            self._lane(actor)
            self._pending[actor].append(event)

    def edge(self, edge: Edge) -> None:
        token, cause = edge.token, edge.cause.id
        lanes = self._lane(edge.waiter), self._lane(token.queue)
        self._add("edges", (cause, *lanes, token.event.id, edge.rule))
        for queue, newest in token.clock.items():
            if newest > self._waits.get((edge.waiter, queue), (0, 0))[0]:
                self._waits[edge.waiter, queue] = newest, cause
            pending = self._pending[queue]
            while edge.waiter is None and pending and pending[0].id <= newest:
                self._add_span(queue, pending.popleft(), cause)

    def conflict(self, conflict: Conflict) -> None:
        (earlier, queue, _), (later, actor, _) = conflict.earlier, conflict.later
        number = self._distinct.add(conflict)
        _, wait = max(self._waits.get((waiter, queue), (0, 0)) for waiter in (None, actor))
        where = (number, later.id, earlier.id, self._lane(actor), self._lane(queue))
        so_far = self._distinct.conflicts[number].count
        self._add("occurrences", (*where, conflict.count, wait, so_far))

    def end_process(self) -> None:
        """Events are missing here, so each pending operation's span is cut off."""
        for queue, pending in self._pending.items():
            for event in pending:
                self._add_span(queue, event, self._newest, is_cut=True)
        self._pending.clear()
        self._waits.clear()

    def _flush(self) -> None:
        try:
            with self._connection:
                for table, rows in self._rows.items():
                    self._connection.executemany(_INSERTS[table], rows)
        except sqlite3.Error as error:
            raise HazardTraceError(
                f"there is no room to analyse the trace ({error}); set TMPDIR to a larger disk"
            ) from error
        self._rows.clear()

    def _lane(self, actor: Actor) -> Lane:
        return self._lanes.setdefault(actor, len(self._lanes))

    def _add_span(
        self, queue: Queue, event: Event, until: EventId | None, is_cut: bool = False
    ) -> None:
        self._add("spans", (self._lane(queue), event.id, str(event.operation), until, is_cut))

    def _add(self, table: str, row: tuple[Any, ...]) -> None:
        rows = self._rows[table]
        rows.append(row)
        if len(rows) >= _BATCH:
            self._flush()
