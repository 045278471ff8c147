"""Writes a trace."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from ..hot_loops import SQL_NULL, LazyMap
from ..privacy import public_name, scrub
from .events import AccessRow, Call, EventColumns, Gap, Operation, Run
from .folds import FoldedEvents, StepRow
from .migrations import format_of, migrated_tables, stored_tables
from .reader import Trace
from .schema import (
    COUNTED_TABLES,
    DETAILS,
    EVENT_COLUMNS,
    FORMAT_VERSION,
    LAST_EVENT,
    LONGEST_NAME,
    MOST_GAPS,
    TABLES,
    VIEWS,
    WORKING_TABLES,
    columns,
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
_COLUMNS = {**TABLES, "working_footprints": columns("last_event INTEGER")}
_ROWS_AT_ONCE = 64
"""One statement for many rows takes half the time of one for each."""
_Columns = dict[str, Sequence[Any]]


@lru_cache(maxsize=128)
def _adding(table: str, constant: tuple[str, ...], varying: tuple[str, ...], count: int) -> str:
    """The statement for so many rows. It binds the constants, and then one column after another.

    Its slots are numbered, since SQLite is slower to take columns in another order.
    """
    rows = []
    for row in range(count):
        slots = {name: f"?{at}" for at, name in enumerate(constant, 1)}
        for at, name in enumerate(varying):
            slots[name] = f"?{len(constant) + at * count + row + 1}"
        rows.append(", ".join(slots.get(name, "NULL") for name in _COLUMNS[table]))
    action = "REPLACE" if table in WORKING_TABLES else "FAIL"
    return f"INSERT OR {action} INTO {table} VALUES ({'), ('.join(rows)})"


def _named(names: Iterable[str], rows: Iterable[tuple[Any, ...]]) -> _Columns:
    """No columns, if there are no rows."""
    return dict(zip(names, zip(*rows, strict=True), strict=False))


def _is_constant(column: Sequence[Any]) -> bool:
    return bool(column[0] == column[-1] and column.count(column[0]) == len(column))


def _bound(
    constants: list[Any], varying: list[Sequence[Any]], starts: range
) -> Iterator[list[Any]]:
    """The values of each statement."""
    for start in starts:
        values, stop = constants.copy(), start + starts.step
        for column in varying:
            values += column[start:stop]
        yield values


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
    if connection.execute("SELECT 1 FROM places").fetchone():
        prepare_for_folds(connection)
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
        self.last_ids: dict[str, int] = {
            kind: self.one(sql) or 0 for kind, sql in _LAST_IDS.items()
        }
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
        self._used_footprints: set[int | None] = set()

    def one(self, sql: str, *parameters: object) -> Any:
        """The first value of a query's first row, or None."""
        row = self.query(sql, parameters).fetchone()
        return row and row[0]

    def working_id(self, table: str, process: int, number: int) -> int:
        """What a process's number stands for in a working table; 0 if nothing."""
        sql = f"SELECT id FROM {table} WHERE process_id = ? AND number = ?"
        return int(self.one(sql, process, number) or 0)

    def insert(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """A row with a known id replaces the earlier one."""
        slots = ", ".join("?" * len(TABLES[table]))
        self.connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({slots})", rows)

    def next_id(self, kind: str) -> int:
        """An id that not even a dropped row has had."""
        self.last_ids[kind] += 1
        return self.last_ids[kind]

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
        number = self.last_ids["footprints"] = self.last_ids["footprints"] + 1
        self._new_footprints[number] = accesses
        return number

    def holds_footprint(self, number: int) -> bool:
        """Of one that `add_footprint` has taken: False once trimming has dropped it."""
        sql = "SELECT 1 FROM accesses WHERE footprint_id = ?"
        return not self.trims or number in self._new_footprints or bool(self.one(sql, number))

    def add_step(self, events: Sequence[StepRow]) -> int:
        """Returns the id of the first."""
        first = self.last_ids["steps"] + 1
        self.last_ids["steps"] += len(events)
        ids = range(first, first + len(events))
        self._add_rows("steps", {"id": ids, **_named((*DETAILS, "distance"), events)})
        if not self.one("SELECT 1 FROM places"):
            prepare_for_folds(self.connection)
        return first

    def add_events(self, parts: Iterable[EventColumns | FoldedEvents]) -> None:
        """`last_ids` must cover their ids, and all that they refer to must have been added."""
        footprints, self._new_footprints = self._new_footprints, {}
        if footprints:
            self._add_accesses(footprints)
        self._add_parts(parts)
        used, self._used_footprints = sorted(filter(None, self._used_footprints)), set()
        last_events = [self.last_ids["events"]] * len(used)
        self._add_rows("working_footprints", {"id": used, "last_event": last_events})
        self.trace.reload()
        self.trace.just_written = footprints

    def _add_accesses(self, footprints: dict[int, list[AccessRow]]) -> None:
        table = _named(list(TABLES["accesses"])[2:], chain.from_iterable(footprints.values()))
        table["footprint_id"] = [number for number, rows in footprints.items() for _ in rows]
        operands = zip(table["operand"], table["consumer"], strict=True)
        table["operand"] = [operand if consumer else None for operand, consumer in operands]
        for name in ("tensor_id", "consumer"):
            table[name] = [value or None for value in table[name]]
        self._add_rows("accesses", table)

    def _add_parts(self, parts: Iterable[EventColumns | FoldedEvents]) -> None:
        events: list[list[Any]] = [[] for _ in EVENT_COLUMNS]
        folds, variations = [], []
        for part in parts:
            if isinstance(part, FoldedEvents):
                folds += part.folds
                variations += part.variations
            singles: EventColumns = part.heads if isinstance(part, FoldedEvents) else part
            for column, values in zip(events, singles, strict=True):
                column += values
        self.insert("folds", folds)
        self._add_rows("variations", _named(TABLES["variations"], variations))
        table: _Columns = dict(zip(EVENT_COLUMNS, events, strict=True))
        ids, newest = table["id"], self.one("SELECT max(id) FROM events")
        if ids and ids[-1] - len(ids) == newest:
            del table["id"]  # SQLite gives the same ones, and need not check them.
        self._add_rows("events", table)

    def _add_rows(self, table: str, values: _Columns) -> None:
        """Most of the time goes to binding values, so a constant column is bound only once."""
        if not (size := len(next(iter(values.values()), ()))):
            return
        self._used_footprints.update(values.get("footprint_id", ()))
        constants, varying = {}, {}
        for name, column in values.items():
            if size < _ROWS_AT_ONCE or not _is_constant(column):
                if _COLUMNS[table][name].may_be_null:
                    column = [SQL_NULL if value is None else value for value in column]
                varying[name] = column
            elif column[0] is not None:
                constants[name] = column[0]
        rest = size - size % _ROWS_AT_ONCE
        for starts in filter(None, (range(0, rest, _ROWS_AT_ONCE), range(rest, size))):
            sql = _adding(table, tuple(constants), tuple(varying), starts.step)
            bound = _bound(list(constants.values()), list(varying.values()), starts)
            self.connection.executemany(sql, bound)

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
