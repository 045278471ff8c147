"""Brings a trace of an earlier format up to the current one. Each format adds one step.

Format 2 added loops (`steps`, `folds`, `variations` and `places`), `conclusion`, `row_counts`,
`frames.place`, `queues.integrated`, `queues.version` and new operations. It put `results` in the
place of the `summary_*` tables, and made some `interface` and `unwatched` gaps blind.

Format 3 added the operation `graph_step`, and the consumers `load`, `store` and `atomic` of
accesses that are read from a kernel's PTX.

An older file is never changed: temporary views present it as a current one. So a plain SQL client
still sees its own tables, and the old kinds of its gaps.
"""

import json
import sqlite3
from itertools import takewhile
from typing import NamedTuple

from ..harmless_calls import is_harmless
from .events import GapKind
from .schema import FORMAT_VERSION, TABLES, Columns, columns


class Step(NamedTuple):
    """How a format differs from the one before."""

    queries: dict[str, str]
    """The rows of each new or changed table. `{gaps}` stands for that table before the step."""
    earlier_columns: dict[str, Columns]
    """Of the tables that had other columns before the step, or are gone. Empty for a new one."""


def _columns_before(table: str, first_added: str) -> Columns:
    """A format adds its columns at the end of a table."""
    return dict(takewhile(lambda column: column[0] != first_added, TABLES[table].items()))


def _no_rows(table: str) -> str:
    return f"SELECT {', '.join(f'NULL AS {column}' for column in TABLES[table])} WHERE 0"


_NEW_IN_FORMAT_2 = ("row_counts", "steps", "folds", "variations", "places", "conclusion")
# Format 1 had a table for each kind of result. `json_list` is json_array(), which SQLite may lack.
_RESULT_TABLES = {
    "summary": """last_event INTEGER, first_kept INTEGER, dropped INTEGER, events INTEGER,
        graph_launches INTEGER, queued_operations INTEGER, layers TEXT""",
    "summary_conflicts": """earlier_id INTEGER, later_id INTEGER, queue_id INTEGER,
        later_queue_id INTEGER NULL, footprint_id INTEGER, newest_ordered INTEGER, count INTEGER""",
    "summary_queues": "queue_id INTEGER, graphs INTEGER, deepest_event INTEGER",
    "summary_pending": "event_id INTEGER, queue_id INTEGER, host_waiting INTEGER",
    "summary_ends": "process_id INTEGER, event_id INTEGER",
    "summary_waits": "event_id INTEGER, queue_id INTEGER NULL",
}
_RESULTS = """SELECT row_number() OVER (ORDER BY id) AS id, kind, data FROM (
    SELECT id, 'totals' AS kind, json_list(events, graph_launches, queued_operations, layers)
        AS data FROM {summary}
    UNION ALL SELECT id, 'conflict', json_list(footprint_id, earlier_id, queue_id, later_id,
        later_queue_id, newest_ordered, count) FROM {summary_conflicts}
    UNION ALL SELECT a.id, 'access', json_list(footprint_id, buffer_id, offset, length, mode, exact,
        coalesce(t.name, ''), coalesce(consumer, ''), operand, width, stride, row_list)
        FROM {accesses} a LEFT JOIN {tensors} t ON t.id = tensor_id
        WHERE footprint_id IN (SELECT footprint_id FROM {summary_conflicts})
    UNION ALL SELECT id, 'queue', json_list(queue_id, graphs, deepest_event) FROM {summary_queues}
    UNION ALL SELECT id, 'pending', json_list(event_id, queue_id, host_waiting)
        FROM {summary_pending}
    UNION ALL SELECT id, 'wait', json_list(event_id, queue_id) FROM {summary_waits}
    UNION ALL SELECT id, 'last', json_list(event_id) FROM {summary_ends})"""

STEPS = {
    2: Step(
        queries={
            "gaps": "SELECT id, current_gap_kind(kind, detail) AS kind, detail FROM {gaps}",
            "frames": "SELECT *, NULL AS place FROM {frames}",
            "queues": "SELECT *, 0 AS integrated, '' AS version FROM {queues}",
            **{table: _no_rows(table) for table in _NEW_IN_FORMAT_2},
            "summary": "SELECT id, last_event, first_kept, dropped FROM {summary}",
            "results": _RESULTS,
        },
        earlier_columns={
            "frames": _columns_before("frames", "place"),
            "queues": _columns_before("queues", "integrated"),
            **{table: {} for table in _NEW_IN_FORMAT_2},
            "results": {},
            **{table: columns(declared) for table, declared in _RESULT_TABLES.items()},
        },
    ),
    3: Step(queries={}, earlier_columns={}),  # It only added values.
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
    return {table: its_columns for table, its_columns in tables.items() if its_columns}


def migrated_tables(connection: sqlite3.Connection) -> dict[str, str]:
    """For each table that has changed since the trace's format, a query for its current rows."""
    connection.create_function("current_gap_kind", 2, current_gap_kind, deterministic=True)
    connection.create_function("json_list", -1, lambda *row: json.dumps(row), deterministic=True)
    queries: dict[str, str] = {}
    for step in _steps_after(format_of(connection)):
        tables = TABLES | step.earlier_columns
        earlier = {table: f"({queries.get(table, f'main.{table}')})" for table in tables}
        queries |= {table: query.format_map(earlier) for table, query in step.queries.items()}
    return queries


def present_as_current(connection: sqlite3.Connection) -> None:
    """Hides each changed table behind a view that only this connection has. Nothing is copied."""
    for table, query in migrated_tables(connection).items():
        connection.execute(f"CREATE TEMP VIEW {table} AS {query}")


def _steps_after(version: int) -> list[Step]:
    return [STEPS[later] for later in range(version + 1, FORMAT_VERSION + 1)]
