"""Writes what all the processes of a trace share."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from ..collect.frames import ModulePaths, StackWriter
from ..coverage.runtime_imports import hooked, unmodelled, unmodelled_imports
from ..harmless_calls import is_harmless
from ..privacy import public_name, scrub
from ..progress import Progress
from ..spool.records import SpooledAccess, SpooledCall
from ..symbols.resolver import module_file, module_name
from .events import Access, Gap, GapKind, Operation, Run
from .migrations import format_of, migrated_tables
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

_LAST_IDS = {
    "event": "SELECT max(id) FROM events",
    "process": "SELECT max(id) FROM processes",
    "queue": "SELECT max(id) FROM queues",
    "buffer": "SELECT max(id) FROM buffers",
    "footprint": """SELECT max(coalesce((SELECT max(id) FROM working_footprints), 0),
                               coalesce((SELECT max(footprint_id) FROM accesses), 0))""",
}
_NAMED_IMPORTS = 8
_ADD_ACCESS = """INSERT INTO accesses VALUES
    (NULL, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?8, ''),
     CASE WHEN ?8 != '' THEN ?9 END, ?, ?, ?)"""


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
    for table in tables:
        database.execute(f"DROP TABLE IF EXISTS {table}")
        create_table(database, table)
        database.execute(f"INSERT INTO {table} SELECT * FROM migrated_{table}")
        database.execute(f"DROP TABLE migrated_{table}")
    for view, query in VIEWS.items():
        database.create_view(view, query, replace=True)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


class TraceWriter:
    """Begins a trace in an empty database, or goes on with an unfinished one."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        paths: ModulePaths | None = None,
        root: Path | None = None,
    ) -> None:
        self.connection = connection
        self.query = connection.execute
        # Some builds of SQLite would write every page of trimmed events once more.
        self.query("PRAGMA secure_delete = OFF")
        if (version := format_of(connection)) != FORMAT_VERSION:
            prepare = upgrade if version else create_schema
            prepare(Database(connection, execute_plugins=False))
            self.insert("operations", enumerate(map(str, Operation), start=1))
        self._root = root
        self._paths = paths or ModulePaths()
        self.stacks = StackWriter(connection, self._paths, root)
        self.last_ids = {kind: self.one(sql) or 0 for kind, sql in _LAST_IDS.items()}
        self._tensors: dict[str, int] = {"": 0, **dict(self.query("SELECT name, id FROM tensors"))}
        calls = self.query("SELECT id, name, layer, operation_id FROM calls")
        self._calls: dict[tuple[Any, ...], int] = {call[1:]: call[0] for call in calls}
        self._gaps = {Gap(*row) for row in self.query("SELECT kind, detail FROM gaps")}
        self._checked_modules: set[str] = set()
        self._accesses: list[tuple[Any, ...]] = []
        self.first_kept = 0
        """A footprint that no event from here on has used may have been dropped."""

    def one(self, sql: str, *parameters: object) -> Any:
        """The first value of a query's first row, or None."""
        row = self.query(sql, parameters).fetchone()
        return row and row[0]

    def insert(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """A row with a known id replaces the earlier one."""
        slots = ", ".join("?" * len(TABLES[table]))
        self.connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({slots})", rows)

    def next_id(self, kind: str) -> int:
        self.last_ids[kind] = self.last_ids.get(kind, 0) + 1
        return int(self.last_ids[kind])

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

    def tensor_id(self, name: str) -> int | None:
        if name not in self._tensors:
            stored = stored_name(name)
            if stored not in self._tensors:
                added = self.query("INSERT INTO tensors VALUES (NULL, ?)", (stored,))
                self._tensors[stored] = added.lastrowid or 0
            self._tensors[name] = self._tensors[stored]
        return self._tensors[name] or None

    def call_id(self, call: SpooledCall) -> int:
        key = (stored_name(call.name), str(call.layer), call.operation)
        if key not in self._calls:
            self._calls[key] = len(self._calls) + 1
            self.insert("calls", [(self._calls[key], *key)])
        return self._calls[key]

    def add_footprint(self, accesses: Iterable[tuple[int, Access | SpooledAccess]]) -> int:
        """Takes each access with the id of its buffer. `write_accesses` stores them."""
        footprint = self.next_id("footprint")
        self._accesses += [
            (
                footprint,
                buffer,
                access.offset,
                access.length,
                str(access.mode),
                int(access.exact),
                self.tensor_id(access.tensor) or 0,
                access.consumer[:LONGEST_NAME],
                access.operand or 0,
                access.width,
                access.stride,
                access.row_list,
            )
            for buffer, access in accesses
        ]
        return footprint

    def write_accesses(self) -> None:
        self.connection.executemany(_ADD_ACCESS, self._accesses)
        self._accesses.clear()

    def check_imports(self, module: str) -> None:
        if module in self._checked_modules:
            return
        self._checked_modules.add(module)
        path = module_file(module, self._root)
        if os.path.isfile(path) and (names := unmodelled_imports(path)):
            detail = f"{module_name(module)} can call functions that are not recorded: "
            if unnamed := len(names[_NAMED_IMPORTS:]):
                names[_NAMED_IMPORTS:] = [f"and {unnamed} more, which `doctor` lists"]
            self.add_gap(Gap(GapKind.INTERFACE, detail + ", ".join(names)))

    def note_unhooked_call(self, function: str) -> None:
        """It may have a hook now, if an earlier release's recorder wrote the spool."""
        if unmodelled([function]) or (function in hooked() and not is_harmless(function)):
            self.add_gap(Gap(GapKind.UNRECORDED, f"{function} was called, and is not recorded"))

    def set_run(self, run: Run) -> None:
        values = (getattr(run, column) for column in TABLES["run"] if column != "id")
        self.insert("run", [(1, *map(_storable, values))])
        if run.simulation:
            self.insert("simulation", [(1, *map(_storable, astuple(run.simulation)))])

    def _write_the_rest(self) -> None:
        self.write_accesses()
        for name in self.stacks.unreadable:
            detail = f"{name} could not be read, so its frames have no names"
            self.add_gap(Gap(GapKind.SYMBOLS, detail))

    def commit(self) -> None:
        self._write_the_rest()
        self._paths.save()
        self.connection.commit()

    def finish(self, run: Run, progress: Progress) -> None:
        self.stacks.add_source_lines(progress)
        self.set_run(run)
        self._write_the_rest()
        state_row_counts(self.connection)
        for table in WORKING_TABLES:
            self.query(f"DROP TABLE {table}")
        self.commit()


def _storable(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()[:LONGEST_NAME]
    return value
