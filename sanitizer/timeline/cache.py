"""Keeps the indexes of large traces in the user's cache folder. A trace is only ever read."""

import fcntl
import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from ...tracer.errors import HazardTraceError
from ...tracer.progress import SILENT, Progress
from ...tracer.trace.connection import LIVE_TRACE
from ...tracer.trace.reader import Trace, open_trace
from .build import IndexWriteError, build
from .contents import Summary, pack, unpack
from .lookup import open_lookup
from .queries import DamagedIndexError, Index

WORTH_KEEPING = 20_000
"""A trace with fewer events is analysed in about the time that the browser takes to start."""
_MOST_KEPT = 8

Opened = tuple[sqlite3.Connection, Summary]


@contextmanager
def open_index(trace: Path, progress: Progress = SILENT) -> Iterator[Index]:
    """Analyses the trace, unless this release has done so before and the file is unchanged."""
    stamp = _stamp(trace)
    connection, summary = (stamp and _load(trace, stamp)) or _make(trace, stamp, progress)
    with closing(connection), open_lookup(trace) as lookup:
        try:
            yield Index(connection, summary, lookup)
        except DamagedIndexError:
            with suppress(OSError):
                _place_of(trace).unlink()
            raise


def may_grow(trace: Path) -> bool:
    """Until its run has ended, a trace is a link into the spool."""
    return os.path.basename(os.path.realpath(trace)) == LIVE_TRACE


def nameless_database() -> sqlite3.Connection:
    """SQLite holds it in memory, and moves it to a temporary file if it grows and it may."""
    folders = (os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp")
    return sqlite3.connect("" if any(os.access(one, os.W_OK) for one in folders) else ":memory:")


@contextmanager
def needing_room(trace: Path) -> Iterator[None]:
    try:
        yield
    except IndexWriteError as error:
        raise HazardTraceError(
            f"there is no room to analyse {trace} ({error}); set TMPDIR to a larger disk"
        ) from error


def _place_of(trace: Path) -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = hashlib.sha256(os.fsencode(os.path.realpath(trace))).hexdigest()[:32]
    return Path(root, "hazard-trace", f"{name}.index")


def analyzer_version() -> str:
    """A hash of the code that reads and analyses a trace: no one has to remember to raise it."""
    from ...tracer.trace import reader

    digest = hashlib.sha256()
    for folder in (Path(__file__).parents[1], Path(reader.__file__).parent):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def _stamp(trace: Path) -> str:
    """Empty for a trace whose index is not to be kept."""
    try:
        file = trace.stat()
    except OSError:
        return ""
    if may_grow(trace):
        return ""
    return (
        f"{analyzer_version()} {file.st_ino} {file.st_size} {file.st_mtime_ns} {file.st_ctime_ns}"
    )


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _load(trace: Path, stamp: str) -> Opened | None:
    connection = None
    try:
        connection = _read_only(_place_of(trace))
        row = connection.execute("SELECT data FROM summary WHERE stamp = ?", (stamp,)).fetchone()
        return connection, unpack(row[0])
    except Exception:  # Absent, stale or damaged in whatever way: it is made again.
        if connection:
            connection.close()
        return None


def _make(path: Path, stamp: str, progress: Progress) -> Opened:
    with open_trace(path) as trace:
        if stamp and trace.event_count >= WORTH_KEEPING:
            with suppress(OSError, IndexWriteError):
                return _keep(trace, path, stamp, progress)
        with needing_room(path), ExitStack() as unless_built:
            connection = unless_built.enter_context(closing(nameless_database()))
            summary = build(trace, connection, progress)
            unless_built.pop_all()
        return connection, summary


def _keep(trace: Trace, path: Path, stamp: str, progress: Progress) -> Opened:
    """The index gets its name only once it is complete."""
    place = _place_of(path)
    place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _prune(place.parent)
    with tempfile.TemporaryDirectory(suffix=".draft", dir=place.parent) as folder:
        draft = Path(folder, "index")
        with Path(folder, "lock").open("w") as lock, closing(_create(draft)) as connection:
            fcntl.flock(lock, fcntl.LOCK_EX)
            summary = build(trace, connection, progress)
            try:
                connection.execute("INSERT INTO summary VALUES (?, ?)", (stamp, pack(summary)))
                connection.commit()
                finished = _read_only(draft)
            except sqlite3.Error as error:
                raise IndexWriteError(error) from error
            draft.replace(place)
    return finished, summary


def _create(draft: Path) -> sqlite3.Connection:
    draft.touch(mode=0o600)
    try:
        connection = sqlite3.connect(draft)
        connection.execute("PRAGMA journal_mode = OFF")
    except sqlite3.Error as error:
        raise IndexWriteError(error) from error
    return connection


def _prune(folder: Path) -> None:
    """Removes the oldest indexes, and the drafts of killed processes."""
    kept = sorted(folder.glob("*.index"), key=os.path.getmtime, reverse=True)
    for index in kept[_MOST_KEPT - 1 :]:
        index.unlink(missing_ok=True)
    for lock in folder.glob("*.draft/lock"):
        with suppress(OSError), lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.with_name("index").unlink()
            lock.unlink()
            lock.parent.rmdir()
