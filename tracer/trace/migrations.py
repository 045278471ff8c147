"""Brings a trace of an earlier format up to the current one. Each format adds one step."""

import sqlite3
from itertools import takewhile
from typing import NamedTuple

from ..harmless_calls import is_harmless
from .events import GapKind
from .schema import FORMAT_VERSION, TABLES, Columns


class Step(NamedTuple):
    """How a format differs from the one before."""

    queries: dict[str, str]
    """The rows of each new or changed table. `{gaps}` stands for that table before the step."""
    earlier_columns: dict[str, Columns]
    """Of the tables that had other columns before the step. Empty for a new table."""


def _columns_before(table: str, first_added: str) -> Columns:
    """A format adds its columns at the end of a table."""
    return dict(takewhile(lambda column: column[0] != first_added, TABLES[table].items()))


STEPS = {
    2: Step(
        queries={
            "gaps": "SELECT id, current_gap_kind(kind, detail) AS kind, detail FROM {gaps}",
            "frames": "SELECT *, NULL AS place FROM {frames}",
            "queues": "SELECT *, 0 AS integrated, '' AS version FROM {queues}",
            "row_counts": "SELECT NULL AS id, NULL AS name, NULL AS count WHERE 0",
        },
        earlier_columns={
            "frames": _columns_before("frames", "place"),
            "queues": _columns_before("queues", "integrated"),
            "row_counts": {},
        },
    ),
}
"""By the format that each leads to."""

_REFILED_GAPS = {
    GapKind.INTERFACE: {
        "the program ran a graph plan": GapKind.GRAPHS,
        "a graph that was not made by stream capture": GapKind.GRAPHS,
        "a graph that is launched inside a capture": GapKind.GRAPHS,
        "the program edits kernel nodes": GapKind.GRAPHS,
        "the allocations and frees inside a captured graph": GapKind.GRAPHS,
        "was called, and is not recorded": GapKind.UNRECORDED,
        "an all-reduce between processes": GapKind.UNRECORDED,
        "copies to and from arrays": GapKind.UNRECORDED,
        "several contexts on one device": GapKind.CONTEXTS,
        "a captured graph has a host callback": GapKind.CALLBACK,
        "no thread could be started to flush": GapKind.FLUSH,
    },
    GapKind.UNWATCHED: {
        "write-combined memory is not watched": GapKind.STORES,
        "was unmapped or could not be read": GapKind.STORES,
        "pending work read too many ranges": GapKind.STORES,
        "read after a pending host callback": GapKind.CALLBACK,
    },
}
"""Format 1 and its recorder filed these under two kinds of note. Their words tell them apart."""


def current_gap_kind(kind: str, detail: str) -> str:
    """The kind that a gap has now, given the one that the first release gave it."""
    function, was_called, _ = str(detail).partition(" was called")
    if kind == GapKind.INTERFACE and was_called and is_harmless(function):
        return kind
    for earlier, kinds in _REFILED_GAPS.items():
        if kind == earlier:
            return next((str(new) for words, new in kinds.items() if words in str(detail)), kind)
    return kind


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def stored_tables(version: int) -> dict[str, Columns]:
    """The tables that a file of that format holds."""
    tables = dict(TABLES)
    for step in reversed(_steps_after(version)):
        tables |= step.earlier_columns
    return {table: columns for table, columns in tables.items() if columns}


def migrated_tables(connection: sqlite3.Connection) -> dict[str, str]:
    """For each table that has changed since the trace's format, a query for its current rows."""
    connection.create_function("current_gap_kind", 2, current_gap_kind, deterministic=True)
    queries: dict[str, str] = {}
    for step in _steps_after(format_of(connection)):
        earlier = {table: f"({queries.get(table, f'main.{table}')})" for table in TABLES}
        queries |= {table: query.format_map(earlier) for table, query in step.queries.items()}
    return queries


def present_as_current(connection: sqlite3.Connection) -> None:
    """Hides each changed table behind a view that only this connection has. Nothing is copied."""
    for table, query in migrated_tables(connection).items():
        connection.execute(f"CREATE TEMP VIEW {table} AS {query}")


def _steps_after(version: int) -> list[Step]:
    return [STEPS[later] for later in range(version + 1, FORMAT_VERSION + 1)]
