"""Writes the trace while its program runs.

Until the end the trace is a file in the spool, with a write-ahead log so that others can read it,
and its own name is a link to that. Segments are deleted once their events are on the disk in it.
"""

import fcntl
import os
import shlex
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, Protocol

from ..errors import TraceError
from ..process_tree import is_alive
from ..progress import BYTES, Progress
from ..spool.manifest import DEFAULT_MAX_SIZE, Manifest, sync_folder
from ..spool.segments import ProcessKey, SpoolContents, list_segments
from ..trace.claims import is_held
from ..trace.connection import LIVE_TRACE
from ..trace.events import Gap, GapKind
from ..trace.reader import Trace
from ..trace.summary import Analyst
from ..trace.writer import TraceWriter
from .collector import Collector
from .ending import describe_ending
from .frames import ModulePaths
from .offline import COLLECTING, SAVING, TRACE_FULL, copy_trace, drafting, reason_of

_POLL_SECONDS = 0.2
_FIRST_RETRY_SECONDS = 30
_SIGNAL_SECONDS = 0.25
"""Ctrl-C reaches all processes at once, and one may end before the launcher has noticed."""
_CAUTIOUS_BATCH = 64 << 10
"""On a disk that is nearly full, small batches still get the first findings into the trace."""
_LARGEST_LOG = 8 << 20
_REPLACED = "replaced.db"
_BALLAST = "ballast"
_BALLAST_BYTES = 256 << 10
_OUTLIVED = Gap(GapKind.LOST, "events were lost: a child outlived the program, and went on working")
_WRITE_ERRORS = (OSError, TraceError, sqlite3.Error)
"""Any other exception is a bug of ours, which another try would only repeat."""


class Watcher(Protocol):
    """Analyses a run as it goes, and tells the user. It is called on a thread of its own."""

    def tell(self, message: str) -> None: ...

    def follow(self, trace: Trace) -> Analyst:
        """Called again, with another reader, if the writing has to begin anew."""

    def look(self) -> float:
        """The analyst has caught up. Returns the seconds that the longest open wait has lasted."""

    def conclude(self) -> None:
        """The trace is complete, and its reader is about to be closed."""


class LiveTrace:
    def __init__(
        self,
        spool: Path,
        output: Path,
        manifest: Manifest,
        max_size: int | None,
        watcher: Watcher | None,
    ) -> None:
        size = [] if max_size in (None, DEFAULT_MAX_SIZE) else ["--max-size", max_size]
        self.recovery = shlex.join(
            map(str, ["hazard-trace", "collect", spool, "-o", output.absolute(), *size])
        )
        self.remedy = f"the recording is kept, finish with: {self.recovery}"
        self.longest_wait = 0.0
        self._spool, self._output, self._manifest = spool, output, manifest
        self._max_size, self._watcher = max_size, watcher
        self._is_linked = self._has_failed = False
        self._bug: Exception | None = None
        self._ended_at: dict[ProcessKey, float] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._lock = os.open(spool, os.O_RDONLY | os.O_DIRECTORY)
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._connection = self._create()
        self._collector = self._resume()

    def start(self, pid: int) -> None:
        self._manifest.pid = pid
        self.tell(f"if this run is killed, recover its trace with: {self.recovery}")
        self._thread.start()

    def ended_before(self, moment: float) -> list[int]:
        """The start times of those processes."""
        ends = self._ended_at.copy().items()
        return [key.start_time for key, end in ends if end < moment - _SIGNAL_SECONDS]

    def close(self) -> None:
        self._stop_following()
        self._connection.close()
        os.close(self._lock)

    def finish(self, progress: Progress) -> None:
        """Call it when the manifest says how the program ended.

        A bug that has stopped the analysis is raised here, once the recording is safe.
        """
        progress.advance(self._last_step, 0, 0)
        self._stop_following()
        with suppress(OSError):
            self._manifest.save(self._spool)
        try:
            is_complete = self._complete(progress)
        except _WRITE_ERRORS as error:
            progress.end()
            self._give_up(error)
            is_complete = False
        if is_complete:
            self._publish()
            self._remove_spool()
        if self._bug:
            whole = f"the recording is complete, in {self._output}"
            self._bug.add_note(whole if is_complete else self.remedy)
            raise self._bug

    @property
    def _analyser(self) -> Watcher | None:
        return None if self._bug else self._watcher

    @property
    def _last_step(self) -> str:
        return "Analysing the rest" if self._analyser else COLLECTING

    @contextmanager
    def _surviving_a_bug(self) -> Iterator[None]:
        try:
            yield
        except _WRITE_ERRORS:
            raise
        except Exception as error:
            self._bug = self._bug or error
            self._has_failed, self.longest_wait = True, 0.0

    def _complete(self, progress: Progress) -> bool:
        """Returns whether the trace is complete. After a bug it does without the analysis."""
        is_complete = False
        if not self._bug:
            with self._surviving_a_bug():
                self._collect_the_rest(progress)
                is_complete = True
                if self._watcher:
                    self._watcher.conclude()
        if not is_complete:
            with self._surviving_a_bug():
                # A trimmed trace's verdict is that of its summary, which only the analysis extends.
                if self._writer().one("SELECT 1 FROM summary"):
                    self._mark_incomplete()
                else:
                    self._collect_the_rest(progress)
                    is_complete = True
        return is_complete

    def _remove_spool(self) -> None:
        """Its name goes first, so that `collect` cannot replace the trace with what a kill left."""
        remains = self._spool
        with suppress(OSError):
            remains = self._spool.rename(self._spool.with_suffix(".old"))
        shutil.rmtree(remains, ignore_errors=True)

    def _stop_following(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _create(self) -> sqlite3.Connection:
        path = self._spool / LIVE_TRACE
        with drafting(path) as draft:
            TraceWriter(draft).set_run(self._manifest.run)
        # On a full disk, deleting this makes room to say so in the trace.
        with open(os.open(self._spool / _BALLAST, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(os.urandom(_BALLAST_BYTES))
        connection = sqlite3.connect(path, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {_LARGEST_LOG}")
        if self._max_size:
            pages = min(self._max_size // 4, _LARGEST_LOG // 2) // 4096
            connection.execute(f"PRAGMA wal_autocheckpoint = {pages}")
        return connection

    def _writer(self) -> TraceWriter:
        self._connection.rollback()
        return TraceWriter(self._connection, ModulePaths(self._spool, saves=True))

    def _resume(self) -> Collector:
        analyst = self._analyser.follow if self._analyser else None
        return Collector(self._writer(), self._max_size, analyst)

    def _follow(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._stop.is_set() and not self._bug:
            try:
                with self._surviving_a_bug():
                    self._keep_up()
            except _WRITE_ERRORS as error:
                self._has_failed, self.longest_wait = True, 0.0
                self.tell(
                    f"the trace cannot be written ({reason_of(error)}); the program goes on, and "
                    f"its events stay in the spool while there is room; next try in {pause} s"
                )
                self._stop.wait(pause)
                pause *= 2
        if self._bug:
            self.tell(
                f"the analysis has failed ({type(self._bug).__name__}), and the details follow at "
                "the end; the program goes on, and its events stay in the spool while there is room"
            )

    def _keep_up(self) -> None:
        self._manifest.save(self._spool)
        self._recover()
        while not self._stop.is_set():
            if not self.step():
                self._stop.wait(_POLL_SECONDS)

    def _recover(self) -> None:
        if self._has_failed:
            self._collector, self._has_failed = self._resume(), False
            self._collector.batch_bytes = min(self._collector.batch_bytes, _CAUTIOUS_BATCH)

    def step(self, looks: bool = True) -> int:
        """Takes one batch of each process. Returns how many bytes of the spool that was."""
        collector, contents = self._collector, list_segments(self._spool)
        collector.note_losses(contents)
        self._note_ends(contents)
        size = sum(collector.add_batch(segments) for segments in contents.processes)
        if size and collector.analyst:
            collector.analyst.catch_up()
        if looks and self._watcher:
            self.longest_wait = self._watcher.look()
        collector.trace.commit()
        for segments in contents.processes:
            for segment in collector.spent(segments):
                segment.path.unlink(missing_ok=True)
        # An earlier trace of that name stays until this one has something to show.
        if not self._is_linked and (size or not self._output.exists()):
            self._link()
        return size

    def _note_ends(self, contents: SpoolContents) -> None:
        for *_, newest in contents.processes:
            if not is_alive(newest.process.pid) and not is_held(newest.path):
                self._ended_at.setdefault(newest.process, time.monotonic())

    def _link(self) -> None:
        self._is_linked = True
        draft, live = self._spool / "link", Path(self._spool.name, LIVE_TRACE)
        try:
            draft.symlink_to(live)
            if self._output.is_file() and not self._output.is_symlink():
                os.link(self._output, self._spool / _REPLACED)
            draft.replace(self._output)
        except OSError:
            self.tell(f"until the program ends, the trace is {self._output.parent / live}")

    def _collect_the_rest(self, progress: Progress) -> None:
        self._recover()
        collector = self._collector
        if collector.analyst:
            collector.analyst.catch_up()
        contents = list_segments(self._spool)
        done, total = 0, collector.bytes_left(contents)
        progress.advance(self._last_step, done, total, BYTES)
        # A child that outlives the program must not keep us here.
        most = sum(segment.used for segments in contents.processes for segment in segments)
        while (size := self.step(looks=False)) and done <= most:
            done += size
            progress.advance(self._last_step, done, total, BYTES)
        run, gaps = describe_ending(self._spool, self._manifest, collector, running=set())
        for gap in gaps:
            collector.trace.add_gap(gap)
        if size:
            collector.trace.add_gap(_OUTLIVED)
        collector.keep_size(is_last=True)
        collector.trace.finish(run, progress)
        progress.advance(SAVING, 0, 0)
        collector.reader.reload()

    def _give_up(self, error: Exception) -> None:
        """Leaves the trace where it is, with the spool that holds the rest."""
        if not (self._spool / LIVE_TRACE).exists():
            self._abandon()
        problem = f"cannot write {self._output}: {reason_of(error)}"
        remedy = f"the recording is kept; make room, or choose another -o, and run: {self.recovery}"
        try:
            self._mark_incomplete()
            if self._output.resolve() != (self._spool / LIVE_TRACE).resolve():
                raise error
        except _WRITE_ERRORS:
            raise TraceError(f"{problem}; {remedy}") from error
        self.tell(f"{problem}; {remedy}")

    def _mark_incomplete(self) -> None:
        (self._spool / _BALLAST).unlink(missing_ok=True)
        trace = self._writer()
        trace.add_gap(TRACE_FULL)
        trace.set_run(self._manifest.run)
        trace.commit()
        if not self._is_linked:
            self._link()

    def _abandon(self) -> NoReturn:
        if self._is_linked and self._output.is_symlink() and not self._output.exists():
            self._output.unlink()
        raise TraceError(
            f"{self._spool} was deleted during the run, and the recording with it; run again, "
            "with an -o in a folder that nothing cleans"
        )

    def _publish(self) -> None:
        """Makes the trace one ordinary file."""
        try:
            try:
                self._connection.execute("PRAGMA busy_timeout = 0")
                self._connection.execute("PRAGMA journal_mode = DELETE")
            except sqlite3.OperationalError:
                # Someone is reading it. They keep this file, and the user gets a copy.
                with drafting(self._output) as draft:
                    copy_trace(self._connection, draft)
            else:
                os.replace(self._spool / LIVE_TRACE, self._output)
                sync_folder(self._output.parent)
        except _WRITE_ERRORS as error:
            if not (self._spool / LIVE_TRACE).exists():
                self._abandon()
            raise TraceError(
                f"cannot write {self._output}: {reason_of(error)}; {self.remedy}"
            ) from error

    def tell(self, message: str) -> None:
        if self._watcher:
            self._watcher.tell(message)
