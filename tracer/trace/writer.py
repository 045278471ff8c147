"""Writes a trace."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import cache, partial
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from ..hot_loops import LazyMap
from ..privacy import public_name, scrub
from .events import AccessRow, Call, DecodedEvent, Gap, Operation, Run, footprint_of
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
    create_schema,
    create_table,
    prepare_for_folds,
)

OPERATION_IDS = {operation: number for number, operation in enumerate(Operation, start=1)}
_LAST_IDS = {
    **{table: f"SELECT max(id) FROM {table}" for table in TABLES},
    "events": f"SELECT {LAST_EVENT}",
    "stacks": "SELECT max(stack_id) FROM stacks",
    "footprints": """SELECT max(coalesce((SELECT max(id) FROM working_footprints), 0),
                                coalesce((SELECT max(footprint_id) FROM accesses), 0))""",
}
_ROWS_AT_ONCE = 64
"""One statement for many rows takes half the time of one for each."""
_EVENT_COLUMNS = ("id", "time_ns", "related_id", "rows", *DETAILS)


def _row_template(table: str, bound: Sequence[str] = ()) -> str:
    """Its columns' values in SQL. `{0}` stands for the first that is bound, `{1}` for the next.

    Python binds None several times slower than a number, so 0 stands for it up to here.
    """
    bound = bound or list(TABLES[table])
    slots = (
        ("nullif({%d}, 0)" if column.may_be_null else "{%d}") % bound.index(name)
        for name, column in TABLES[table].items()
    )
    return ", ".join(slots)


_ROW_TEMPLATES = {
    "events": _row_template("events", _EVENT_COLUMNS),
    "steps": _row_template("steps"),
    "variations": "{0}, nullif({1}, 0), nullif({2}, '')",
    "accesses": """NULL, {0}, {1}, {2}, {3}, {4}, {5}, nullif({6}, 0), nullif({7}, ''),
        CASE WHEN {7} != '' THEN {8} END, {9}, {10}, {11}""",
    "working_footprints": "{0}, {1}",
}


@cache
def _adding(table: str, count: int) -> tuple[str, int]:
    """The statement for so many rows, and how many values it binds.

    Its slots are numbered, since SQLite is slower to take columns in another order.
    """
    width = len(set(re.findall(r"{\d+}", _ROW_TEMPLATES[table])))
    slots = [f"?{number}" for number in range(1, width * count + 1)]
    rows = (_ROW_TEMPLATES[table].format(*slots[at:]) for at in range(0, len(slots), width))
    action = "REPLACE" if table in WORKING_TABLES else "FAIL"
    return f"INSERT OR {action} INTO {table} VALUES ({'), ('.join(rows)})", len(slots)


def _flat(rows: Iterable[tuple[Any, ...]]) -> list[Any]:
    return list(chain.from_iterable(rows))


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
        self._used_footprints: set[int] = set()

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
        """Of one that `add_footprint` has taken: False once trimming has dropped it."""
        sql = "SELECT 1 FROM accesses WHERE footprint_id = ?"
        return not self.trims or number in self._new_footprints or bool(self.one(sql, number))

    def add_step(self, events: Sequence[tuple[Any, ...]]) -> int:
        """Takes each event's details and distance. Returns the id of the first."""
        first = self.last_ids["steps"] + 1
        self.last_ids["steps"] += len(events)
        self._add_rows("steps", _flat((at, *event) for at, event in enumerate(events, first)))
        self._used_footprints.update(map(footprint_of, events))
        if not self.one("SELECT 1 FROM places"):
            prepare_for_folds(self.connection)
        return int(first)

    def add_events(self, parts: Iterable[list[DecodedEvent] | FoldedEvents]) -> None:
        """`last_ids` must cover their ids, and all that they refer to must have been added."""
        footprints, self._new_footprints = self._new_footprints, {}
        values: list[int | str] = []
        for number, accesses in footprints.items():
            for access in accesses:
                values.append(number)
                values += access
        self._add_rows("accesses", values)
        self._used_footprints.update(footprints)
        self._add_parts(parts)
        used, self._used_footprints = sorted(self._used_footprints - {0}), set()
        self._add_rows("working_footprints", _flat(zip(used, repeat(self.last_ids["events"]))))
        self.trace.reload()
        self.trace.just_written = footprints

    def _add_parts(self, parts: Iterable[list[DecodedEvent] | FoldedEvents]) -> None:
        values: list[Any] = []
        for part in parts:
            if isinstance(part, FoldedEvents):
                self.insert("folds", part.folds)
                self._add_rows("variations", _flat(part.variations))
                self._used_footprints.update(map(itemgetter(1), part.variations))
            events = part.heads if isinstance(part, FoldedEvents) else part
            for number, details, time, related, rows in events:
                values += number, time, related, rows or 0
                values += details
        self._add_rows("events", values)
        footprints = values[_EVENT_COLUMNS.index("footprint_id") :: len(_EVENT_COLUMNS)]
        self._used_footprints.update(footprints)

    def _add_rows(self, table: str, values: list[Any]) -> None:
        """Takes the values that the table's template binds, row after row."""
        start = 0
        for count in (_ROWS_AT_ONCE, 1):
            sql, step = _adding(table, count)
            starts = range(start, len(values) - step + 1, step)
            self.connection.executemany(sql, (values[at : at + step] for at in starts))
            start += len(starts) * step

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
