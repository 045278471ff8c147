"""The files of a trace whose program is running.

Until the end the trace is a file in the spool, with a write-ahead log so that others can read it,
and its own name is a link to that. Segments are deleted once their events are on the disk in it.
"""

import fcntl
import os
import shlex
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from ..errors import TraceError
from ..spool.endings import Endings
from ..spool.manifest import DEFAULT_MAX_SIZE, Manifest
from ..spool.segments import SpoolContents
from ..trace.conclusion import confirm_results
from ..trace.connection import LIVE_TRACE
from ..trace.drafts import sync_folder
from ..trace.writer import Store
from .collector import Collector
from .destination import TRACE_FULL, cannot_write, copy_trace, drafting

WRITE_ERRORS = (OSError, TraceError, sqlite3.Error)
"""Any other exception is a bug of ours, which another try would only repeat."""

_LARGEST_LOG = 8 << 20
_REPLACED = "replaced.db"
_BALLAST = "ballast"
_BALLAST_BYTES = 256 << 10


class LiveTrace:
    def __init__(self, spool: Path, output: Path, manifest: Manifest, max_size: int | None) -> None:
        self.spool, self.output, self.manifest, self.max_size = spool, output, manifest, max_size
        size = [] if max_size in (None, DEFAULT_MAX_SIZE) else ["--max-size", max_size]
        self.recovery = shlex.join(
            map(str, ["hazard-trace", "collect", spool, "-o", output.absolute(), *size])
        )
        self.remedy = f"the recording is kept, finish with: {self.recovery}"
        self.path = spool / LIVE_TRACE
        self.endings = Endings(spool)
        self._has_tried_to_link = False
        self._lock = os.open(spool, os.O_RDONLY | os.O_DIRECTORY)
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._connection = self._create()

    def close(self) -> None:
        self._connection.close()
        os.close(self._lock)

    def resume(self) -> Collector:
        """A collector that goes on from the last commit. Earlier ones must not be used again."""
        self._connection.rollback()
        return Collector(Store(self._connection), self.spool)

    def commit(self, collector: Collector, contents: SpoolContents) -> None:
        """Puts what has been stored on the disk, and deletes the segments that it came from."""
        collector.modules.save_paths()
        self._connection.commit()
        for segments in contents.processes:
            for segment in collector.spent(segments):
                if segment is segments[-1]:
                    self.endings.note(segment.process.start_time)
                segment.path.unlink(missing_ok=True)

    def link(self) -> bool:
        """Gives the trace its name, the first time. Returns False if that fails."""
        if self._has_tried_to_link:
            return True
        self._has_tried_to_link = True
        draft = self.spool / "link"
        try:
            draft.symlink_to(Path(self.spool.name, LIVE_TRACE))
            if self.output.is_file() and not self.output.is_symlink():
                os.link(self.output, self.spool / _REPLACED)
            draft.replace(self.output)
        except OSError:
            return False
        return True

    def mark_incomplete(self) -> None:
        """Leaves the trace where it is, with the spool that holds the rest."""
        (self.spool / _BALLAST).unlink(missing_ok=True)
        store = self.resume().store
        store.add_gap(TRACE_FULL)
        store.set_run(self.manifest.run)
        self._connection.commit()
        self.link()

    def give_up(self, error: Exception) -> str:
        """Marks the trace incomplete and returns what to tell, or raises that if it cannot."""
        self._check_spool()
        remedy = f"the recording is kept; make room, or choose another -o, and run: {self.recovery}"
        problem = cannot_write(self.output, error, remedy)
        with suppress(*WRITE_ERRORS):
            self.mark_incomplete()
            if self.output.resolve() == self.path.resolve():
                return str(problem)
        raise problem from error

    def publish(self) -> None:
        """Makes the finished trace one ordinary file, and removes the spool."""
        try:
            self._move_into_place()
        except WRITE_ERRORS as error:
            self._check_spool()
            raise cannot_write(self.output, error, self.remedy) from error
        # Its name goes first, so that `collect` cannot replace the trace with what a kill left.
        remains = self.spool
        with suppress(OSError):
            remains = self.spool.rename(self.spool.with_suffix(".old"))
        shutil.rmtree(remains, ignore_errors=True)

    def _move_into_place(self) -> None:
        try:
            self._connection.execute("PRAGMA busy_timeout = 0")
            self._connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError:
            # Someone is reading it. They keep this file, and the user gets a copy.
            with drafting(self.output) as draft:
                copy_trace(self._connection, draft)
        else:
            with suppress(*WRITE_ERRORS):
                confirm_results(self._connection, self.path)
            os.replace(self.path, self.output)
            sync_folder(self.output.parent)

    def _create(self) -> sqlite3.Connection:
        with drafting(self.path) as draft:
            Store(draft).set_run(self.manifest.run)
        # On a full disk, deleting this makes room to say so in the trace.
        with open(os.open(self.spool / _BALLAST, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(os.urandom(_BALLAST_BYTES))
        connection = sqlite3.connect(self.path, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {_LARGEST_LOG}")
        if self.max_size:
            pages = min(self.max_size // 4, _LARGEST_LOG // 2) // 4096
            connection.execute(f"PRAGMA wal_autocheckpoint = {pages}")
        return connection

    def _check_spool(self) -> None:
        if self.path.exists():
            return
        if self._has_tried_to_link and self.output.is_symlink() and not self.output.exists():
            self.output.unlink()
        raise TraceError(
            f"{self.spool} was deleted during the run, and the recording with it; run again, "
            "with an -o in a folder that nothing cleans"
        )
