"""Writes a trace."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import cache, partial
from typing import Any

from ..hot_loops import LazyMap
from ..privacy import public_name, scrub
from .events import Call, DecodedEvent, Gap, Operation, Run, footprint_of
from .folds import FoldedEvents
from .migrations import format_of, migrated_tables, stored_tables
from .reader import Trace
from .schema import (
    COUNTED_TABLES,
    DETAILS,
    FORMAT_VERSION,
    LAST_EVENT,
    LONGEST_NAME,
    MOST_GAPS,
    TABLES,
    VIEWS,
    WORKING_TABLES,
    Column,
    create_schema,
    create_table,
    prepare_for_folds,
)

AccessRow = tuple[int, int, int, str, int, int, str, int, int, int, int]
"""An access's columns from `buffer_id` on. 0 or "" stands for a missing tensor or consumer."""

OPERATION_IDS = {operation: number for number, operation in enumerate(Operation, start=1)}
_LAST_IDS = {
    **{table: f"SELECT max(id) FROM {table}" for table in TABLES},
    "events": f"SELECT {LAST_EVENT}",
    "stacks": "SELECT max(stack_id) FROM stacks",
    "footprints": """SELECT max(coalesce((SELECT max(id) FROM working_footprints), 0),
                                coalesce((SELECT max(footprint_id) FROM accesses), 0))""",
}
_EVENTS_AT_ONCE = 64
"""One statement for many rows takes half the time of one for each."""
# Python binds None several times slower than a number, so 0 stands for it up to here.
_ADD_ACCESS = """INSERT INTO accesses VALUES (NULL, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?8, ''),
    CASE WHEN ?8 != '' THEN ?9 END, ?, ?, ?)"""
_EVENT_COLUMNS = ("id", "time_ns", "related_id", "rows", *DETAILS)
"""In the order in which they are bound: an event's own, and then those of its details."""


@cache
def _adding_events(count: int) -> str:
    """Its slots are numbered, since SQLite is slower to take columns in another order."""
    slots = {
        _EVENT_COLUMNS.index(name): "nullif(?{}, 0)" if column.may_be_null else "?{}"
        for name, column in TABLES["events"].items()
    }
    rows = (
        ", ".join(slot.format(first + place) for place, slot in slots.items())
        for first in range(1, count * len(slots), len(slots))
    )
    return f"INSERT OR FAIL INTO events VALUES ({'), ('.join(rows)})"


def _slot(column: Column) -> str:
    return "nullif(?, 0)" if column.may_be_null else "?"


_ADD_STEP = f"INSERT INTO steps VALUES ({', '.join(map(_slot, TABLES['steps'].values()))})"
_ADD_VARIATION = "INSERT INTO variations VALUES (?, nullif(?, 0), nullif(?, ''))"


def stored_name(name: str) -> str:
    return public_name(name)[:LONGEST_NAME]


def state_row_counts(connection: sqlite3.Connection) -> None:
    """Stores how many rows each table has, so that a reader can tell if any go missing."""
    for number, table in enumerate(COUNTED_TABLES, start=1):
        sql = f"REPLACE INTO row_counts SELECT ?, ?, count(*) FROM {table}"
        connection.execute(sql, (number, table))


def upgrade(connection: sqlite3.Connection) -> None:
    """Rewrites a trace in the current format, so that it can be written further."""
    tables = migrated_tables(connection)
    for table, query in tables.items():
        connection.execute(f"CREATE TEMP TABLE migrated_{table} AS {query}")
    for table in stored_tables(format_of(connection)).keys() - TABLES.keys():
        connection.execute(f"DROP TABLE {table}")
    for table in tables:
        connection.execute(f"DROP TABLE IF EXISTS {table}")
        create_table(connection, table)
        connection.execute(f"INSERT INTO {table} SELECT * FROM migrated_{table}")
        connection.execute(f"DROP TABLE migrated_{table}")
    for view, query in VIEWS.items():
        connection.execute(f"DROP VIEW IF EXISTS {view}")
        connection.execute(f"CREATE VIEW {view} AS {query}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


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
            prepare(connection)
            self.insert("operations", enumerate(map(str, Operation), start=1))
        self.trace = Trace(connection)
        """What has been written, up to the last `add_events`."""
        self.trace.reload()
        self.last_ids = {kind: self.one(sql) or 0 for kind, sql in _LAST_IDS.items()}
        tensors = dict(self.query("SELECT name, id FROM tensors"))
        self.tensor_ids = LazyMap[str, int](partial(self.add, "tensors"), {"": 0, **tensors})
        """By stored name. Like `call_ids`, it adds the row for one that is new."""
        calls = self.query(
            """SELECT c.id, c.name, layer, o.name
               FROM calls c JOIN operations o ON o.id = operation_id"""
        )
        known = {Call(*call): number for number, *call in calls}
        self.call_ids = LazyMap[Call, int](self._add_call, known)
        self.trims = 0
        """Rises whenever rows may have been dropped."""
        self._gaps = set(self.trace.gaps)
        self._new_footprints: dict[int, list[AccessRow]] = {}
        self._used_footprints: set[Any] = set()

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

    def add_footprint(self, accesses: list[AccessRow]) -> int:
        """Returns its id. The next `add_events` writes it."""
        number = self.next_id("footprints")
        self._new_footprints[number] = accesses
        return number

    def holds_footprint(self, number: int) -> bool:
        """False once trimming has dropped it."""
        sql = "SELECT 1 FROM accesses WHERE footprint_id = ?"
        return number in self._new_footprints or bool(self.one(sql, number))

    def add_step(self, events: Sequence[tuple[Any, ...]]) -> int:
        """Takes each event's details and distance. Returns the id of the first."""
        first = self.last_ids["steps"] + 1
        self.last_ids["steps"] += len(events)
        rows = ((number, *event) for number, event in enumerate(events, first))
        self.connection.executemany(_ADD_STEP, rows)
        self._used_footprints.update(map(footprint_of, events))
        if not self.one("SELECT 1 FROM places"):
            prepare_for_folds(self.connection)
        return int(first)

    def add_events(self, parts: Iterable[list[DecodedEvent] | FoldedEvents]) -> None:
        """`last_ids` must cover their ids, and all that they refer to must have been added."""
        write, used = self.connection.executemany, self._used_footprints
        footprints, self._new_footprints = self._new_footprints, {}
        write(_ADD_ACCESS, ((number, *row) for number, rows in footprints.items() for row in rows))
        used.update(footprints)
        events: list[DecodedEvent] = []
        for part in parts:
            if isinstance(part, FoldedEvents):
                self.insert("folds", part.folds)
                write(_ADD_VARIATION, part.variations)
                used.update(footprint for _, footprint, _ in part.variations)
            events += part.heads if isinstance(part, FoldedEvents) else part
        self._write_events(events)
        uses = ((footprint, self.last_ids["events"]) for footprint in used if footprint)
        write("REPLACE INTO working_footprints VALUES (?, ?)", uses)
        used.clear()
        self.trace.reload()

    def _write_events(self, events: list[DecodedEvent]) -> None:
        values: list[int | str] = []
        for number, details, time, related, rows in events:
            values += number, time, related, rows or 0
            values += details
        start, width = 0, len(_EVENT_COLUMNS)
        for count in (_EVENTS_AT_ONCE, 1):
            step = count * width
            starts = range(start, len(values) - step + 1, step)
            rows_of_values = (values[at : at + step] for at in starts)
            self.connection.executemany(_adding_events(count), rows_of_values)
            start += len(starts) * step
        self._used_footprints.update(values[_EVENT_COLUMNS.index("footprint_id") :: width])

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
        return self.add("calls", call.name, str(call.layer), OPERATION_IDS[call.operation])


def _storable(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()[:LONGEST_NAME]
    return value
