"""Writes a trace."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import cache, partial
from typing import Any

from sqlite_utils import Database

from ..hot_loops import LazyMap
from ..privacy import public_name, scrub
from .events import Access, Call, Event, Footprint, Gap, Operation, Run
from .migrations import format_of, migrated_tables, stored_tables
from .reader import Trace
from .schema import (
    COUNTED_TABLES,
    FORMAT_VERSION,
    LONGEST_NAME,
    MOST_GAPS,
    TABLES,
    VIEWS,
    WORKING_TABLES,
    create_schema,
    create_table,
)

_OPERATION_IDS = {operation: number for number, operation in enumerate(Operation, start=1)}
_LAST_IDS = {
    **{table: f"SELECT max(id) FROM {table}" for table in TABLES},
    "stacks": "SELECT max(stack_id) FROM stacks",
    "footprints": """SELECT max(coalesce((SELECT max(id) FROM working_footprints), 0),
                                coalesce((SELECT max(footprint_id) FROM accesses), 0))""",
}
_EVENTS_AT_ONCE = 64
"""One statement for many rows takes half the time of one for each."""
# Python binds None several times slower than a number, so 0 stands for it up to here.
_ADD_ACCESS = """INSERT INTO accesses VALUES (NULL, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?8, ''),
    CASE WHEN ?8 != '' THEN ?9 END, ?, ?, ?)"""


@cache
def _adding_events(count: int) -> str:
    slots = ("nullif(?, 0)" if one.may_be_null else "?" for one in TABLES["events"].values())
    row = f"({', '.join(slots)})"
    return f"INSERT OR FAIL INTO events VALUES {', '.join([row] * count)}"


def stored_name(name: str) -> str:
    return public_name(name)[:LONGEST_NAME]


def state_row_counts(connection: sqlite3.Connection) -> None:
    """Stores how many rows each table has, so that a reader can tell if any go missing."""
    for number, table in enumerate(COUNTED_TABLES, start=1):
        sql = f"REPLACE INTO row_counts SELECT ?, ?, count(*) FROM {table}"
        connection.execute(sql, (number, table))


def upgrade(database: Database) -> None:
    """Rewrites a trace in the current format, so that it can be written further."""
    tables = migrated_tables(database.conn)
    for table, query in tables.items():
        database.execute(f"CREATE TEMP TABLE migrated_{table} AS {query}")
    for table in stored_tables(format_of(database.conn)).keys() - TABLES.keys():
        database.execute(f"DROP TABLE {table}")
    for table in tables:
        database.execute(f"DROP TABLE IF EXISTS {table}")
        create_table(database, table)
        database.execute(f"INSERT INTO {table} SELECT * FROM migrated_{table}")
        database.execute(f"DROP TABLE migrated_{table}")
    for view, query in VIEWS.items():
        database.create_view(view, query, replace=True)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


class Store:
    """Begins a trace in an empty database, or goes on with an unfinished one.

    Only `finish` commits. After an error, roll back and make a new one.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.query = connection.execute
        # Some builds of SQLite would write every page of trimmed events once more.
        self.query("PRAGMA secure_delete = OFF")
        if (version := format_of(connection)) != FORMAT_VERSION:
            prepare = upgrade if version else create_schema
            prepare(Database(connection, execute_plugins=False))
            self.insert("operations", enumerate(map(str, Operation), start=1))
        self.trace = Trace(connection)
        """What has been written. Its queues, buffers and footprints are those of new events too."""
        self.last_ids = {kind: self.one(sql) or 0 for kind, sql in _LAST_IDS.items()}
        tensors = dict(self.query("SELECT name, id FROM tensors"))
        self._tensors = LazyMap[str, int](partial(self.add, "tensors"), {"": 0, **tensors})
        calls = self.query(
            """SELECT c.id, c.name, layer, o.name
               FROM calls c JOIN operations o ON o.id = operation_id"""
        )
        known = {Call(*call): number for number, *call in calls}
        self._calls = LazyMap[Call, int](self._add_call, known)
        self._gaps = set(self.trace.gaps)

    def one(self, sql: str, *parameters: object) -> Any:
        """The first value of a query's first row, or None."""
        row = self.query(sql, parameters).fetchone()
        return row and row[0]

    def insert(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """A row with a known id replaces the earlier one."""
        slots = ", ".join("?" * len(TABLES[table]))
        self.connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({slots})", rows)

    def next_id(self, kind: str) -> int:
        """An id that not even a dropped row has had."""
        self.last_ids[kind] += 1
        return int(self.last_ids[kind])

    def add(self, table: str, *values: object) -> int:
        """Adds one row, and returns its id."""
        number = self.next_id(table)
        self.insert(table, [(number, *values)])
        return number

    def add_gap(self, gap: Gap) -> None:
        gap = Gap(stored_name(scrub(gap.kind)), stored_name(scrub(gap.detail)))
        is_crowded = len(self._gaps) >= MOST_GAPS // 2
        if is_crowded and any(known.kind == gap.kind for known in self._gaps):
            return
        if gap not in self._gaps and len(self._gaps) < MOST_GAPS:
            self._gaps.add(gap)
            self.insert("gaps", [(None, *gap)])

    def remove_gap(self, gap: Gap) -> None:
        self._gaps.discard(gap)
        self.query("DELETE FROM gaps WHERE kind = ? AND detail = ?", (str(gap.kind), gap.detail))

    def add_footprint(self, accesses: tuple[Access, ...]) -> Footprint:
        """The accesses' names must be stored ones, and their buffers in the trace."""
        number, tensors = self.next_id("footprints"), self._tensors
        rows = [
            (
                number, buffer.id, offset, length, str(mode), int(exact), tensors[tensor], consumer,
                operand or 0, width, stride, row_list,
            )
            for (
                buffer, offset, length, mode, exact, tensor, consumer, operand, width, stride,
                row_list,
            ) in accesses
        ]  # fmt: skip
        self.connection.executemany(_ADD_ACCESS, rows)
        return self.trace.adopt(Footprint(accesses, number))

    def add_events(self, events: Sequence[Event]) -> None:
        """Their ids must be new, and their stacks and footprints in the trace."""
        calls, used = self._calls, set()
        values: list[int | str] = []
        for (
            number, operation, queue, footprint, source, buffer, gpu_event, stack, call, process,
            thread, form, time, related, rows,
        ) in events:  # fmt: skip
            used.add(footprint)
            values += (
                number,
                process,
                thread,
                time,
                _OPERATION_IDS[operation],
                form or 0,
                queue.id if queue else 0,
                source.id if source else 0,
                buffer.id if buffer else 0,
                gpu_event or 0,
                footprint.id if footprint else 0,
                stack or 0,
                related or 0,
                calls[call] if call else 0,
                rows or 0,
            )
        start = 0
        for count in (_EVENTS_AT_ONCE, 1):
            step = count * len(TABLES["events"])
            starts = range(start, len(values) - step + 1, step)
            chunks = (values[at : at + step] for at in starts)
            self.connection.executemany(_adding_events(count), chunks)
            start += len(starts) * step
        uses = ((footprint.id, events[-1].id) for footprint in used if footprint)
        self.connection.executemany("REPLACE INTO working_footprints VALUES (?, ?)", uses)
        self.trace.reload()

    def set_run(self, run: Run) -> None:
        values = (getattr(run, column) for column in TABLES["run"] if column != "id")
        self.insert("run", [(1, *map(_storable, values))])
        if run.simulation:
            self.insert("simulation", [(1, *map(_storable, astuple(run.simulation)))])

    def finish(self) -> None:
        state_row_counts(self.connection)
        for table in WORKING_TABLES:
            self.query(f"DROP TABLE {table}")
        self.connection.commit()
        self.trace.reload()

    def _add_call(self, call: Call) -> int:
        return self.add("calls", call.name, str(call.layer), _OPERATION_IDS[call.operation])


def _storable(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()[:LONGEST_NAME]
    return value
