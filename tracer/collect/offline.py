"""Turns a spool into a trace, and leaves the spool as it is."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import TraceError
from ..progress import BYTES, SILENT, Progress
from ..spool.manifest import DamagedManifestError, Manifest, new_run, sync_folder
from ..spool.segments import SpoolContents, list_segments
from ..trace.claims import ClaimedError, claim, holding_claims, is_held
from ..trace.connection import DAMAGE, LIVE_TRACE, connect
from ..trace.events import Gap, GapKind
from ..trace.reader import Trace
from ..trace.schema import is_unfinished
from ..trace.summary import AnalystFactory
from ..trace.validation import check_contents
from ..trace.writer import TraceWriter
from .collector import DAMAGED, Collector
from .ending import describe_ending
from .frames import ModulePaths

COLLECTING = "Collecting events"
SAVING = "Saving the trace"
TRACE_FULL = Gap(
    GapKind.LOST,
    "events were lost: the trace could not be written further; `collect` adds the rest",
)
_NO_MANIFEST = Gap(
    GapKind.LOST,
    "the spool's run.json is missing or damaged: how the program was started and stopped, and "
    "whether a workload or a simulation failed, is not known",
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


@holding_claims()
def collect(
    spool: Path,
    output: Path,
    progress: Progress = SILENT,
    *,
    max_size: int | None = None,
    analyst: AnalystFactory | None = None,
    root: Path | None = None,
) -> None:
    """`output` is replaced only by a complete trace. To trim, it needs an analyst."""
    try:
        manifest = Manifest.load(spool)
    except DamagedManifestError:
        manifest = None
    check_destination(output)
    if output.parent.resolve().is_relative_to(spool.resolve()) and not _may_lie_in_spool(output):
        raise TraceError(f"{output} could replace a part of the spool; choose another -o")
    contents = list_segments(spool)
    running = {
        segments[-1].process for segments in contents.processes if is_held(segments[-1].path)
    }
    if is_held(spool):
        # Its own `run` is still at work, and deletes the segments as it goes.
        contents = SpoolContents([], damaged=False, starved=False)
    try:
        claim(output)
        with drafting(output) as connection:
            progress.advance("Reading the spool", 0, 0)
            lost_its_start = not _take_over(spool / LIVE_TRACE, connection)
            if not _is_finished(connection):
                manifest = manifest or _substitute_manifest(connection)
                trace = TraceWriter(connection, ModulePaths(spool), root)
                trace.set_run(manifest.run)
                trace.remove_gap(TRACE_FULL)
                if lost_its_start:
                    trace.add_gap(DAMAGED)
                collector = Collector(trace, max_size, analyst)
                for _ in add_all(collector, contents, progress):
                    trace.commit()
                run, gaps = describe_ending(spool, manifest, collector, running)
                for gap in gaps:
                    trace.add_gap(gap)
                collector.keep_size(is_last=True)
                trace.finish(run, progress)
            progress.advance(SAVING, 0, 0)
    except (OSError, sqlite3.OperationalError) as error:
        raise TraceError(
            f"cannot write {output}: {reason_of(error)}; make room, or choose another -o"
        ) from error
    except DAMAGE as error:
        raise TraceError(
            f"{spool / LIVE_TRACE} is damaged ({error}); move it away to collect the rest"
        ) from error


def _substitute_manifest(draft: sqlite3.Connection) -> Manifest:
    """A live trace knows how its run began. Without one, the processes have to tell."""
    was_launched = draft.execute("SELECT 1 FROM sqlite_master").fetchone() is not None
    run = Trace(draft).run if was_launched else new_run()
    return Manifest(run, "no process recorded anything", gaps=[_NO_MANIFEST], launched=was_launched)


def _may_lie_in_spool(output: Path) -> bool:
    return output.suffix == ".db" and output.name != LIVE_TRACE


def reason_of(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def add_all(collector: Collector, contents: SpoolContents, progress: Progress) -> Iterator[None]:
    """Yields after each batch."""
    collector.note_losses(contents)
    done, total = 0, collector.bytes_left(contents)
    progress.advance(COLLECTING, done, total, BYTES)
    for segments in contents.processes:
        while size := collector.add_batch(segments):
            done += size
            progress.advance(COLLECTING, done, total, BYTES)
            yield


@contextmanager
def drafting(output: Path) -> Iterator[sqlite3.Connection]:
    """An empty, private database. It replaces `output` if the block ends without an error."""
    descriptor, draft = tempfile.mkstemp(prefix=".hazard-trace-", dir=output.parent)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            _skip_the_journal(connection)
            yield connection
            connection.commit()
            _skip_the_journal(connection)
        os.fsync(descriptor)
        os.replace(draft, output)
        sync_folder(output.parent)
    finally:
        os.close(descriptor)
        for suffix in ("", "-wal", "-shm"):
            Path(draft + suffix).unlink(missing_ok=True)


def _skip_the_journal(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("PRAGMA synchronous = OFF")


def copy_trace(source: sqlite3.Connection, draft: sqlite3.Connection) -> None:
    source.backup(draft)
    # The copy has taken the source's write-ahead mode, and sees that at its first read.
    draft.execute("SELECT count(*) FROM sqlite_master").fetchall()
    _skip_the_journal(draft)


def _take_over(live: Path, draft: sqlite3.Connection) -> bool:
    """Copies what a `run` has collected, if one has. Returns False if that is damaged."""
    if not live.is_file():
        return True
    with _readable(live) as path:
        try:
            source = connect(path)
        except TraceError:
            return False
        with closing(source):
            try:
                source.execute("BEGIN")
                check_contents(source)
            except DAMAGE:
                return False
            copy_trace(source, draft)
    return True


@contextmanager
def _readable(live: Path) -> Iterator[Path]:
    """To read a write-ahead log, SQLite must be able to write an index beside it."""
    log = live.with_name(f"{live.name}-wal")
    if os.access(live.parent, os.W_OK) or not log.is_file():
        yield live
        return
    with tempfile.TemporaryDirectory(prefix="hazard-trace-") as folder:
        for file in (live, log):
            shutil.copyfile(file, Path(folder, file.name))
        yield Path(folder, live.name)


def _is_finished(connection: sqlite3.Connection) -> bool:
    is_empty = connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None
    return not is_empty and not is_unfinished(connection)
