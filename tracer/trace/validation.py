"""Checks that a file is a trace, before anything relies on it: it may come from a stranger.

Each check raises DamagedTraceError.
"""

import re
import sqlite3

from ..errors import DamagedTraceError
from .completeness import check_completeness
from .migrations import format_of, stored_tables
from .schema import (
    INDEXES,
    LARGEST_FOLD,
    LONGEST_NAME,
    LONGEST_ROWS,
    LONGEST_STEP,
    MOST_GAPS,
    TABLES,
    WORKING_TABLES,
    Columns,
    index_name,
    is_unfinished,
)

_LIMITS = {
    sqlite3.SQLITE_LIMIT_LENGTH: 2 * LONGEST_ROWS,
    sqlite3.SQLITE_LIMIT_SQL_LENGTH: 20_000,
    sqlite3.SQLITE_LIMIT_COLUMN: 100,
    sqlite3.SQLITE_LIMIT_EXPR_DEPTH: 100,
    sqlite3.SQLITE_LIMIT_ATTACHED: 0,
}
_LARGEST_SCHEMA = 200
_CREATION = re.compile(
    r"""CREATE (?:UNIQUE )?(TABLE|INDEX|VIEW) ["[]?(\w+)["\]]?\s*(?:\(|ON |AS )"""
)
_COMPUTED = re.compile(r"\b(?:AS|CHECK)\b", re.IGNORECASE)
_MOST_ROWS = {
    "run": 1,
    "simulation": 1,
    "summary": 1,
    "conclusion": 1,
    "gaps": MOST_GAPS,
    "operations": 1000,
    "places": LARGEST_FOLD,
    "row_counts": len(TABLES),
}
_SIZES = {"offset", "length", "size", "width", "stride"}
_TOTALS_AND_EVENTS = {"count", "dropped", "next_event", "last_event", "first_kept"}
"""They are added to, and SQLite must be able to hold the sum."""
_LARGEST_ID = 2**62
# SQLite sorts text and blobs after all numbers, and a comparison is much cheaper than typeof().
_BAD_EVENT = f"""time_ns > {2**63 - 1} OR thread > {_LARGEST_ID}
    OR related_id NOT NULL
        AND (related_id >= id OR related_id < 1 OR related_id != CAST(related_id AS INTEGER))
    OR gpu_event NOT NULL AND (gpu_event > {_LARGEST_ID} OR gpu_event != CAST(gpu_event AS INTEGER))
    OR rows NOT NULL AND (rows < '' OR rows >= x'')"""
_DANGLING_EVENT = "stack_id > :stack OR footprint_id > :footprint"
_BAD_FOLD = f"""SELECT 1 FROM folds f WHERE size NOT BETWEEN 1 AND {LARGEST_FOLD}
    OR length(times) != 4 * size OR phase NOT BETWEEN 0 AND period - 1
    OR base_ns > {2**63 - 2**32} OR step_id NOT BETWEEN 1 AND {_LARGEST_ID}
    OR period > {LONGEST_STEP} OR NOT EXISTS (SELECT 1 FROM steps WHERE id = step_id + period - 1)
    OR (SELECT max(id) FROM events WHERE id < f.id + f.size) IS NOT f.id"""
_BAD_STEP = (
    f"SELECT 1 FROM steps WHERE distance < 1 OR distance > {_LARGEST_ID} OR {_DANGLING_EVENT}"
)


def restrict(connection: sqlite3.Connection) -> None:
    """Call it before the first statement, which parses the file's schema."""
    for limit, value in _LIMITS.items():
        connection.setlimit(limit, value)
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA cell_size_check = ON")


def check_schema(connection: sqlite3.Connection) -> None:
    """Plain tables only, so that reading runs nothing of the file's."""
    entries = connection.execute(
        f"SELECT name, type, sql FROM sqlite_master LIMIT {_LARGEST_SCHEMA + 1}"
    ).fetchall()
    if len(entries) > _LARGEST_SCHEMA:
        raise DamagedTraceError("it has too many tables")
    for name, kind, sql in entries:
        if not _is_harmless(name, kind, sql):
            raise DamagedTraceError(f"it has a {kind} that no trace has, {name}")
    tables = {name for name, kind, _ in entries if kind == "table"}
    for table, columns in stored_tables(format_of(connection)).items():
        if table not in tables:
            raise DamagedTraceError(f"the table {table} is missing")
        _check_columns(connection, table, columns)
    if not {name for name, _, _ in entries}.isdisjoint(WORKING_TABLES):
        _check_working_tables({name: sql for name, _, sql in entries})
    for table, column in INDEXES.items():
        indexes = {row[1]: row[4] for row in connection.execute(f"PRAGMA index_list({table})")}
        keys = connection.execute(f"PRAGMA index_xinfo({index_name(table)})").fetchall()
        if indexes.get(index_name(table)) != 0 or keys[0][2:5] != (column, 0, "BINARY"):
            raise DamagedTraceError(f"the index of {table} is missing")


def _is_harmless(name: str, kind: str, sql: str | None) -> bool:
    """SQLite goes by an entry's statement. Its name and kind are only claims."""
    if sql is None:
        return kind == "index"
    match = _CREATION.match(sql)
    if not match or (match[1].lower(), match[2]) != (kind, name):
        return False
    if kind == "view":
        return name.lower() not in (*TABLES, *WORKING_TABLES)
    return not _COMPUTED.search(sql)


def _check_working_tables(statements: dict[str, str]) -> None:
    for table, definition in WORKING_TABLES.items():
        if statements.get(table) != f"CREATE TABLE {table} {definition}":
            raise DamagedTraceError(f"the table {table} is missing or has another shape")


def _check_columns(connection: sqlite3.Connection, table: str, columns: Columns) -> None:
    found = [
        (name, kind.upper(), default, key, hidden)
        for _, name, kind, required, default, key, hidden in connection.execute(
            f"PRAGMA table_xinfo({table})"
        )
        if required or name == "id" or name not in columns or columns[name].may_be_null
    ]
    expected = [(name, column.type, None, name == "id", 0) for name, column in columns.items()]
    has_key_apart = any(row[3] == "pk" for row in connection.execute(f"PRAGMA index_list({table})"))
    if found != expected or has_key_apart:
        raise DamagedTraceError(f"the table {table} has another shape")


def check_contents(connection: sqlite3.Connection) -> None:
    """Takes time in proportion to the file's size."""
    # Pages that are linked in a circle, or twice, would make a small file read as an endless one.
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise DamagedTraceError(verdict.splitlines()[-1][:100])
    for table, most in _MOST_ROWS.items():
        if connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] > most:
            raise DamagedTraceError(f"{table} has too many rows")
    if not connection.execute("SELECT 1 FROM run").fetchone():
        raise DamagedTraceError("it does not say what was run")
    tables = stored_tables(format_of(connection))
    faults = {table: _faults(columns) for table, columns in tables.items() if table != "events"}
    if is_unfinished(connection):
        faults |= {table: _working_faults(connection, table) for table in WORKING_TABLES}
    for table, wrong in faults.items():
        if connection.execute(f"SELECT 1 FROM main.{table} WHERE {' OR '.join(wrong)}").fetchone():
            raise DamagedTraceError(f"a value in {table} has the wrong type or size")
    _check_events(connection)
    check_completeness(connection)


def _check_events(connection: sqlite3.Connection) -> None:
    """In one pass, since they are most of a trace."""
    last_ids = {
        "stack": _largest(connection, "stacks"),
        "footprint": _largest(connection, "accesses"),
    }
    sql = f"SELECT {_BAD_EVENT} FROM events WHERE {_BAD_EVENT} OR {_DANGLING_EVENT} LIMIT 1"
    for (is_bad,) in connection.execute(sql, last_ids):
        if is_bad:
            raise DamagedTraceError("a value in events has the wrong type or size")
        raise DamagedTraceError("an event's stack or accesses are missing")
    outside = (
        f"SELECT 1 FROM events WHERE id < 1 UNION SELECT 1 FROM events WHERE id > {_LARGEST_ID}"
    )
    if connection.execute(outside).fetchone():
        raise DamagedTraceError("an event's id is out of range")
    if connection.execute(f"{_BAD_FOLD} UNION ALL {_BAD_STEP}", last_ids).fetchone():
        raise DamagedTraceError("the folds do not fit the steps or the events")


def _largest(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT max({INDEXES[table]}) FROM {table}").fetchone()[0] or 0)


def _working_faults(connection: sqlite3.Connection, table: str) -> list[str]:
    """Only a buffer's last event can be unknown."""
    return [
        f"typeof({column}) != 'integer'" + f" AND {column} NOT NULL" * (column == "last_event")
        for _, column, *_ in connection.execute(f"PRAGMA table_info({table})")
    ]


def _faults(columns: Columns) -> list[str]:
    """SQLite lets any column hold anything."""
    faults = []
    for name, (kind, may_be_null) in columns.items():
        faults.append(
            f"typeof([{name}]) != '{kind.lower()}'" + f" AND [{name}] NOT NULL" * may_be_null
        )
        if kind == "TEXT" and name not in ("data", "rows"):
            faults.append(f"length(CAST([{name}] AS BLOB)) > {4 * LONGEST_NAME}")
        elif name in _TOTALS_AND_EVENTS:
            faults.append(f"[{name}] NOT BETWEEN 0 AND {_LARGEST_ID}")
        elif name in _SIZES:
            faults.append(f"[{name}] < 0")
    return faults
