"""Fills an index with what the detector concludes."""

import os
import sqlite3
from collections import defaultdict, deque
from itertools import takewhile

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import Event, EventId, Footprint, Queue
from ...tracer.trace.reader import Trace
from ..analysis.analyser import Analyser, stored_analysis
from ..analysis.loops import LoopObserver, Skip
from ..core.conflict import Conflict
from ..core.order import Actor, Edge
from ..core.state import State
from ..findings.identity import DistinctConflicts
from .lookup import Lookup
from .queries import HOST, Index, Lane
from .tables import EDGES, OCCURRENCES, SPANS, TABLES, IndexTables, RepeatedRows, Row, Table

_BATCH = 2_000


class Builder(LoopObserver):
    """Advance its analyser, and then ask for the index. It can go on when the trace has grown."""

    def __init__(self, trace: Trace) -> None:
        self.analyser = Analyser(trace, self)
        # SQLite holds a nameless database in memory, and moves it to a temporary file if it grows.
        folders = (os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp")
        may_write = any(os.access(folder, os.W_OK) for folder in folders)
        self._connection = sqlite3.connect("" if may_write else ":memory:")
        self._connection.executescript(";".join(table.definition for table in TABLES))
        self._tables = IndexTables(self._connection)
        self._rows: dict[Table, list[Row]] = defaultdict(list)
        self._lanes: dict[Actor, Lane] = {None: HOST}
        self._pending: dict[Queue, deque[Event]] = defaultdict(deque)
        self._newest: EventId = 0
        self._pending_added: EventId = 0
        # For a waiter and a queue: the newest operation waited for, and by which event.
        self._waits: dict[tuple[Actor, Actor], tuple[EventId, EventId]] = {}
        self._distinct = DistinctConflicts()
        self._model: dict[tuple[Table, int], EventId] | None = None
        """While a model step runs: each group that it gives rows, and the event of the last."""
        self._counts_before_model: list[int] = []
        self._skip: Skip | None = None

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
        return Index(self._tables, lookup, analysis, queues, shapes, self.analyser.position)

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        self._newest = event.id
        if actor:
            self._lane(actor)
            self._pending[actor].append(event)

    def edge(self, edge: Edge) -> None:
        token, cause = edge.token, edge.cause.id
        lanes = self._lane(edge.waiter), self._lane(token.queue)
        self._add(EDGES, (0, cause, *lanes, token.event.id, edge.rule))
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
        self._add(OCCURRENCES, (*where, conflict.count, wait, so_far))

    def end_process(self) -> None:
        """Events are missing here, so each pending operation's span is cut off."""
        for queue, pending in self._pending.items():
            for event in pending:
                self._add_span(queue, event, self._newest, is_cut=True)
        self._pending.clear()
        self._waits.clear()

    def describe(self, state: State) -> None:
        for pair, events in self._waits.items():
            state.add(pair, events)
        for queue, pending in self._pending.items():
            state.add(queue, (event.id for event in pending))

    def begin_model(self) -> None:
        self._model, self._counts_before_model = {}, self._distinct.counts()

    def begin_skip(self, skip: Skip) -> None:
        model, self._model, self._skip = self._model or {}, None, skip
        gains = self._distinct.count_again(self._counts_before_model, skip.steps)
        for (table, group), last in model.items():
            # A span is known when it ends, which may be some steps after it has begun.
            first = last + 1 if table is SPANS else skip.first
            gain = gains[group] if table is OCCURRENCES else 0
            repeats = first, skip.period, skip.steps, skip.oldest, gain
            self._tables.add_repeats(RepeatedRows(table.name, group, *repeats))

    def end_skip(self) -> None:
        self._model = self._skip = None

    def _flush(self) -> None:
        try:
            with self._connection:
                for table, rows in self._rows.items():
                    # A span that was pending gets its end.
                    action = "REPLACE" if table is SPANS else "IGNORE"
                    slots = ", ".join("?" * len(table.columns))
                    sql = f"INSERT OR {action} INTO {table.name} VALUES ({slots})"
                    self._connection.executemany(sql, rows)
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
        self._add(SPANS, (self._lane(queue), event.id, str(event.operation), until, is_cut))

    def _add(self, table: Table, row: Row) -> None:
        if self._model is not None:
            self._model[table, row[0]] = row[1]
        elif skip := self._skip:
            row = table.moved(row, skip.size, range(skip.oldest, skip.first))
        rows = self._rows[table]
        rows.append(row)
        if len(rows) >= _BATCH:
            self._flush()
