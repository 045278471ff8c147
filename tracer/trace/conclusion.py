"""Ties the results that a run leaves in its trace to that very file.

SQLite counts the changes to a file in its header, so any client's edit makes the results stale.
"""

import sqlite3
from pathlib import Path

_CHANGE_COUNTER = slice(24, 28)


def changes_of(path: Path) -> int:
    """Closing a file ends this process's locks on it, so no one may be writing it."""
    with path.open("rb") as file:
        return int.from_bytes(file.read(_CHANGE_COUNTER.stop)[_CHANGE_COUNTER])


def confirm_results(connection: sqlite3.Connection, path: Path) -> None:
    """The last change to a finished trace, which must have no write-ahead log."""
    if connection.execute("SELECT 1 FROM conclusion").fetchall():
        with connection:
            connection.execute("UPDATE conclusion SET changes = ?", (changes_of(path) + 1,))
