"""Opens a file as a trace's database, and says why one cannot be."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..errors import DamagedTraceError, TraceError
from .claims import is_held
from .migrations import format_of, present_as_current
from .schema import APPLICATION_ID, FORMAT_VERSION
from .validation import check_schema, restrict

LIVE_TRACE = "live.db"
"""The name of the trace inside its spool, for as long as `run` writes it."""
DAMAGE = (DamagedTraceError, sqlite3.DatabaseError)
"""What reading a damaged trace raises. Anything else is a fault of ours."""


def connect(path: Path) -> sqlite3.Connection:
    """Opens a trace read-only, as if it had the current format. It does not check the rows."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise TraceError(f"{path} {problem}; name a trace that `hazard-trace run` wrote")
    with explaining_damage(path, (*DAMAGE, OSError)), ExitStack() as unless_opened:
        connection = sqlite3.connect(_address(path), uri=True, check_same_thread=False)
        unless_opened.callback(connection.close)
        restrict(connection)
        _check_format(connection, path)
        check_schema(connection)
        present_as_current(connection)
        unless_opened.pop_all()
    return connection


def _address(path: Path) -> str:
    """A file that no one writes is read without locks, and without making files beside it."""
    real = path.resolve()
    may_change = spool_of(path) and (is_held(real.parent) or os.path.exists(f"{real}-wal"))
    return f"{real.as_uri()}?{'mode=ro' if may_change else 'immutable=1'}"


def spool_of(path: Path) -> Path | None:
    """The spool that holds it, if it is the live trace of a `run`."""
    real = path.resolve()
    return real.parent if real.name == LIVE_TRACE else None


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    version = format_of(connection)
    if application != APPLICATION_ID or version < 1:
        raise TraceError(_not_a_trace(path))
    if version > FORMAT_VERSION:
        raise TraceError(
            f"{path} has trace format {version} and this release reads formats up to "
            f"{FORMAT_VERSION}; upgrade hazard-trace"
        )
    # SQLite takes the missing end of a last page for zeros.
    (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    if spool_of(path) is None and path.stat().st_size % page_size:
        raise DamagedTraceError("its end is missing")


def _not_a_trace(path: Path) -> str:
    return f"{path} is not a trace; name a file that `hazard-trace run` wrote"


@contextmanager
def explaining_damage(path: Path, errors: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    """Turns those errors into a TraceError with a line for the user."""
    try:
        yield
    except sqlite3.ProgrammingError:
        raise  # A misuse of SQLite is no damage.
    except errors as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_NOTADB:
            message = _not_a_trace(path)
        elif code == sqlite3.SQLITE_CANTOPEN or isinstance(error, OSError):
            message = f"{path} cannot be opened; check its permissions"
        else:
            message = f"{path} is damaged ({str(error)[:120]}); copy or record it again"
        raise TraceError(message) from error
