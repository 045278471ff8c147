"""The file that a trace goes to. Only a whole trace ever replaces it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import TraceError
from ..spool.manifest import Manifest
from ..trace.claims import ClaimedError, is_held
from ..trace.connection import LIVE_TRACE
from ..trace.drafts import replacing
from ..trace.events import Gap, GapKind

TRACE_FULL = Gap(
    GapKind.LOST,
    "events were lost: the trace could not be written further; `collect` adds the rest",
)


def check_destination(output: Path) -> None:
    if output.exists() and not output.is_file():
        raise TraceError(f"{output} is not a regular file; give -o the name of the trace to write")
    if output.is_symlink() and output.readlink().name != LIVE_TRACE:
        raise TraceError(f"{output} is a link, and would be replaced; give -o the file's own name")
    if not output.parent.is_dir():
        raise TraceError(f"there is no folder {output.parent}; create it, or choose another -o")
    if output.name == LIVE_TRACE and Manifest.is_in(output.parent) and is_held(output.parent):
        raise ClaimedError(output)


def reason_of(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def cannot_write(
    output: Path, error: Exception, remedy: str = "make room, or choose another -o"
) -> TraceError:
    return TraceError(f"cannot write {output}: {reason_of(error)}; {remedy}")


@contextmanager
def drafting(output: Path) -> Iterator[sqlite3.Connection]:
    """An empty database in such a file."""
    with replacing(output) as draft, closing(sqlite3.connect(draft)) as connection:
        _skip_the_journal(connection)
        yield connection
        connection.commit()
        _skip_the_journal(connection)


def copy_trace(source: sqlite3.Connection, draft: sqlite3.Connection) -> None:
    source.backup(draft)
    # The copy has taken the source's write-ahead mode, and sees that at its first read.
    draft.execute("SELECT count(*) FROM sqlite_master").fetchall()
    _skip_the_journal(draft)


def _skip_the_journal(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("PRAGMA synchronous = OFF")
