"""Begins a trace from a spool that no `run` of ours is at work on. The spool stays as it is."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import TraceError
from ..spool.manifest import DamagedManifestError, Manifest, new_run
from ..spool.segments import ProcessKey, SpoolContents, list_segments
from ..trace.claims import claim, holding_claims, is_held
from ..trace.conclusion import confirm_results
from ..trace.connection import DAMAGE, LIVE_TRACE, connect
from ..trace.events import Gap, GapKind
from ..trace.migrations import format_of
from ..trace.reader import Trace
from ..trace.schema import is_unfinished
from ..trace.validation import check_contents
from ..trace.writer import Store
from .collector import DAMAGED, Collector
from .destination import TRACE_FULL, cannot_write, check_destination, copy_trace, drafting

_NO_MANIFEST = Gap(
    GapKind.LOST,
    "the spool's run.json is missing or damaged: how the program was started and stopped, and "
    "whether a workload or a simulation failed, is not known",
)
_OWN_PATH = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"


class Backfill(NamedTuple):
    """What is left to collect."""

    collector: Collector
    contents: SpoolContents
    manifest: Manifest
    running: set[ProcessKey]


@contextmanager
def taking_over(spool: Path, output: Path, root: Path | None) -> Iterator[Backfill | None]:
    """Drafts a trace with what a `run` has collected, if one has. None if that is all there is.

    The draft replaces `output` if the block ends without an error.
    """
    manifest = None
    with suppress(DamagedManifestError):
        manifest = Manifest.load(spool)
    check_destination(output)
    may_lie_in_spool = output.suffix == ".db" and output.name != LIVE_TRACE
    if output.parent.resolve().is_relative_to(spool.resolve()) and not may_lie_in_spool:
        raise TraceError(f"{output} could replace a part of the spool; choose another -o")
    contents = list_segments(spool)
    running = {newest.process for *_, newest in contents.processes if is_held(newest.path)}
    if is_held(spool):
        # Its own `run` is still at work, and deletes the segments as it goes.
        contents = SpoolContents([], damaged=False, starved=False)
    is_continued = False
    try:
        with holding_claims():
            claim(output)
            with drafting(output) as draft:
                has_its_start = _copy_live_trace(spool / LIVE_TRACE, draft)
                is_continued = format_of(draft) > 0
                if is_continued and not is_unfinished(draft):
                    yield None
                    return
                manifest = manifest or _substitute_manifest(draft)
                store = Store(draft)
                store.set_run(manifest.run)
                store.remove_gap(TRACE_FULL)
                if not has_its_start:
                    store.add_gap(DAMAGED)
                yield Backfill(Collector(store, spool, root), contents, manifest, running)
                confirm_results(draft, Path(os.fsdecode(store.one(_OWN_PATH))))
    except (OSError, sqlite3.OperationalError) as error:
        raise cannot_write(output, error) from error
    except DAMAGE as error:
        if not is_continued or isinstance(error, sqlite3.ProgrammingError):
            raise  # It is a bug of ours, and no fault of a live trace.
        raise TraceError(
            f"{spool / LIVE_TRACE} is damaged ({error}); move it away to collect the rest"
        ) from error


def _substitute_manifest(draft: sqlite3.Connection) -> Manifest:
    """A live trace knows how its run began. Without one, the processes have to tell."""
    was_launched = format_of(draft) > 0
    run = Trace(draft).run if was_launched else new_run()
    return Manifest(run, "no process recorded anything", gaps=[_NO_MANIFEST], launched=was_launched)


def _copy_live_trace(live: Path, draft: sqlite3.Connection) -> bool:
    """Returns False if there is one, and it is damaged."""
    if not live.is_file():
        return True
    with ExitStack() as stack:
        log = live.with_name(f"{live.name}-wal")
        # To read a write-ahead log, SQLite must be able to write an index beside it.
        if log.is_file() and not os.access(live.parent, os.W_OK):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hazard-trace-"))
            shutil.copyfile(log, Path(folder, log.name))
            live = shutil.copyfile(live, Path(folder, live.name))
        try:
            source = stack.enter_context(closing(connect(live)))
            source.execute("BEGIN")
            check_contents(source)
        except (TraceError, *DAMAGE):
            return False
        copy_trace(source, draft)
    return True
