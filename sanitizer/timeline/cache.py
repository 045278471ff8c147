"""Keeps the indexes of large traces in the user's cache folder. A trace is only ever read."""

import hashlib
import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from ...tracer.progress import SILENT, Progress
from ...tracer.trace.connection import spool_of
from ...tracer.trace.reader import open_trace
from ..analysis.stored import analyzer_version, from_rows, to_rows
from .build import Builder
from .lookup import Lookup, open_lookup
from .queries import Index
from .tables import DamagedIndexError, IndexTables, RepeatedRows

WORTH_KEEPING = 20_000
"""A trace with fewer events is analysed in about the time that the browser takes to start."""
_MOST_KEPT = 8


@contextmanager
def open_index(path: Path, progress: Progress = SILENT) -> Iterator[Index]:
    """Analyses the trace, unless this release has done so before and the file is unchanged."""
    stamp, place = _stamp(path), _place_of(path)
    with open_lookup(path) as lookup, ExitStack() as connections:
        if stamp and (index := _load(place, stamp, lookup)):
            connections.enter_context(closing(index.tables.connection))
        else:
            with open_trace(path) as trace:
                builder = connections.enter_context(closing(Builder(trace)))
                builder.analyser.catch_up(progress)
                index = builder.index(lookup)
            if stamp and index.last_event >= WORTH_KEEPING:
                with suppress(OSError, sqlite3.Error):
                    _keep(index, place, stamp)
        try:
            yield index
        except DamagedIndexError:
            with suppress(OSError):
                place.unlink()
            raise


def may_grow(trace: Path) -> bool:
    """Whether it is still a link into a spool, as a trace is until its run has ended."""
    return spool_of(trace) is not None


def _place_of(trace: Path) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.realpath(trace))).hexdigest()[:32]
    return user_cache_path("hazard-trace") / f"{name}.index"


def _stamp(trace: Path) -> str:
    """What must be unchanged for a kept index to hold. Empty if none is to be kept."""
    with suppress(OSError):
        file = trace.stat()
        state = file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
        return "" if may_grow(trace) else f"{analyzer_version()} {state}"
    return ""


def _load(place: Path, stamp: str, lookup: Lookup) -> Index | None:
    """None if the index is absent, stale or damaged in whatever way."""
    with suppress(Exception), ExitStack() as unless_loaded:
        connection = sqlite3.connect(f"{place.absolute().as_uri()}?mode=ro", uri=True)
        unless_loaded.callback(connection.close)
        (about,) = connection.execute("SELECT data FROM about WHERE stamp = ?", (stamp,)).fetchone()
        lanes, shapes, last_event, repeated = json.loads(about)
        tables = IndexTables(connection)
        for fields in repeated:
            tables.add_repeats(RepeatedRows(*fields))
        analysis = from_rows(lookup.trace, connection.execute("SELECT * FROM results"))
        queues = [lookup.trace.queues[queue] for queue in lanes]
        index = Index(tables, lookup, analysis, queues, [*map(int, shapes)], int(last_event))
        unless_loaded.pop_all()
        return index
    return None


def _keep(index: Index, place: Path, stamp: str) -> None:
    """Copies the index into the cache. A draft that a kill leaves is pruned as an old index."""
    place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for old in sorted(place.parent.glob("*.index"), key=os.path.getmtime)[::-1][_MOST_KEPT - 1 :]:
        old.unlink(missing_ok=True)
    shapes = [index.shapes([conflict])[0] for conflict in index.analysis.conflicts]
    repeated = [rows for group in index.tables.repeated.values() for rows in group]
    about = json.dumps([[queue.id for queue in index.queues], shapes, index.last_event, repeated])
    descriptor, draft = tempfile.mkstemp(".index", dir=place.parent)
    os.close(descriptor)
    try:
        with closing(sqlite3.connect(draft)) as copy, copy:
            copy.execute("PRAGMA journal_mode = OFF")
            index.tables.connection.backup(copy)
            copy.execute("CREATE TABLE about AS SELECT ? AS stamp, ? AS data", (stamp, about))
            copy.execute("CREATE TABLE results (kind TEXT, data TEXT)")
            copy.executemany("INSERT INTO results VALUES (?, ?)", to_rows(index.analysis))
        os.replace(draft, place)
    finally:
        Path(draft).unlink(missing_ok=True)
