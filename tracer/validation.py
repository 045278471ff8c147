"""Checks that a file is a trace, before anything relies on it: it may come from a stranger."""

import re
import sqlite3

from .schema import (
    INDEXES,
    LONGEST_NAME,
    LONGEST_ROWS,
    MOST_GAPS,
    NULLABLE,
    TABLES,
    WORKING_TABLES,
    index_name,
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
_MOST_ROWS = {"run": 1, "simulation": 1, "summary": 1, "gaps": MOST_GAPS, "operations": 1000}
_SIZES = {"offset", "length", "size", "width", "stride", "count", "graphs"}
_LARGEST_ID = 2**62
# SQLite sorts text and blobs after all numbers, and a comparison is much cheaper than typeof().
_BAD_EVENT = f"""related_id >= id OR related_id < 1 OR time_ns > {2**63 - 1}
    OR thread > {_LARGEST_ID} OR gpu_event > {_LARGEST_ID} OR stack_id > {_LARGEST_ID}
    OR gpu_event != CAST(gpu_event AS INTEGER) OR related_id != CAST(related_id AS INTEGER)
    OR footprint_id > {_LARGEST_ID} OR rows < '' OR rows >= x''"""


def restrict(connection: sqlite3.Connection) -> None:
    """Call it before the first statement, which parses the file's schema."""
    for limit, value in _LIMITS.items():
        connection.setlimit(limit, value)
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA cell_size_check = ON")


def check_schema(connection: sqlite3.Connection) -> None:
    """Plain tables only, so that reading runs nothing of the file's. Raises ValueError."""
    entries = connection.execute(
        f"SELECT name, type, sql FROM sqlite_master LIMIT {_LARGEST_SCHEMA + 1}"
    ).fetchall()
    if len(entries) > _LARGEST_SCHEMA:
        raise ValueError("it has too many tables")
    for name, kind, sql in entries:
        if not _is_harmless(name, kind, sql):
            raise ValueError(f"it has a {kind} that no trace has, {name}")
    tables = {name for name, kind, _ in entries if kind == "table"}
    for table in TABLES:
        if table not in tables:
            raise ValueError(f"the table {table} is missing")
        _check_columns(connection, table)
    for table, column in INDEXES.items():
        indexes = {row[1]: row[4] for row in connection.execute(f"PRAGMA index_list({table})")}
        keys = connection.execute(f"PRAGMA index_xinfo({index_name(table)})").fetchall()
        if indexes.get(index_name(table)) != 0 or keys[0][2:5] != (column, 0, "BINARY"):
            raise ValueError(f"the index of {table} is missing")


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


def _check_columns(connection: sqlite3.Connection, table: str) -> None:
    found = [
        (name, kind.upper(), default, key, hidden)
        for _, name, kind, _, default, key, hidden in connection.execute(
            f"PRAGMA table_xinfo({table})"
        )
    ]
    expected = [
        (name, "TEXT" if kind is str else "INTEGER", None, name == "id", 0)
        for name, kind in TABLES[table].items()
    ]
    has_key_apart = any(row[3] == "pk" for row in connection.execute(f"PRAGMA index_list({table})"))
    if found != expected or has_key_apart:
        raise ValueError(f"the table {table} has another shape")


def check_contents(connection: sqlite3.Connection) -> None:
    """Takes time in proportion to the file's size. Raises ValueError."""
    # Pages that are linked in a circle, or twice, would make a small file read as an endless one.
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise ValueError(verdict.splitlines()[-1][:100])
    for table, most in _MOST_ROWS.items():
        if connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] > most:
            raise ValueError(f"{table} has too many rows")
    if not connection.execute("SELECT 1 FROM run").fetchone():
        raise ValueError("it does not say what was run")
    for table in TABLES:
        wrong = _BAD_EVENT if table == "events" else " OR ".join(_faults(table))
        if connection.execute(f"SELECT 1 FROM {table} WHERE {wrong} LIMIT 1").fetchone():
            raise ValueError(f"a value in {table} has the wrong type or size")
    outside = (
        f"SELECT 1 FROM events WHERE id < 1 UNION SELECT 1 FROM events WHERE id > {_LARGEST_ID}"
    )
    if connection.execute(outside).fetchone():
        raise ValueError("an event's id is out of range")


def _faults(table: str) -> list[str]:
    """SQLite lets any column hold anything."""
    faults = []
    for column, kind in TABLES[table].items():
        fault = f"typeof([{column}]) != '{'text' if kind is str else 'integer'}'"
        if column in NULLABLE.get(table, ()):
            fault += f" AND [{column}] NOT NULL"
        faults.append(fault)
        if kind is str:
            faults.append(f"length(CAST([{column}] AS BLOB)) > {4 * LONGEST_NAME}")
        elif column in _SIZES:
            faults.append(f"[{column}] < 0")
    return faults
