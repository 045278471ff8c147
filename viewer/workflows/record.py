"""Records one run of a program into a trace, and drives the pipeline while it runs."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from ...sanitizer.analysis.analyser import Analyser
from ...tracer.collect.destination import reason_of
from ...tracer.collect.live import WRITE_ERRORS, LiveTrace
from ...tracer.errors import TraceError
from ...tracer.launch.record import Launcher
from ...tracer.launch.setting import Setting
from ...tracer.progress import BYTES, SILENT, Progress
from ...tracer.spool.manifest import NO_LIMITS, Limits
from ...tracer.spool.segments import list_segments
from ...tracer.trace.claims import holding_claims
from ...tracer.trace.events import Gap, GapKind, Simulation
from ...tracer.workloads.workload import Workload
from .pipeline import COLLECTING, SAVING, Pipeline

_POLL_SECONDS = 0.2
_FIRST_RETRY_SECONDS = 30
_CAUTIOUS_BATCH = 64 << 10
"""On a disk that is nearly full, small batches still get the first findings into the trace."""
_BUGS_IN_SQL = (sqlite3.ProgrammingError, sqlite3.IntegrityError)
_OUTLIVED = Gap(GapKind.LOST, "events were lost: a child outlived the program, and went on working")


class Reporter(Protocol):
    """Tells the user of a run as it goes. It is called on a thread of its own."""

    def tell(self, message: str) -> None: ...

    def look(self, analyser: Analyser) -> float:
        """The analyser has caught up. Returns the seconds that the longest open wait has lasted."""

    def conclude(self, analyser: Analyser) -> None:
        """The trace is complete, and is about to be closed."""


@holding_claims()
def record(
    command: Sequence[str],
    output: Path | None = None,
    simulation: Simulation | None = None,
    workload: Workload | None = None,
    progress: Progress = SILENT,
    setting: Setting | None = None,
    *,
    limits: Limits = NO_LIMITS,
    report: Reporter | None = None,
) -> Path:
    """Runs `command` to its end and returns the trace's path. Call it on the main thread.

    Without a report, the trace is neither analysed nor trimmed.
    """
    launcher = Launcher(command, output, simulation, workload, limits)
    with closing(LiveRun(launcher.trace, report)) as live:
        launcher.run(progress, setting or Setting(), live)
        try:
            live.finish(progress)
        except KeyboardInterrupt as error:
            raise TraceError(f"interrupted; {launcher.trace.remedy}") from error
        finally:
            progress.end()
    return launcher.trace.output


class LiveRun:
    """Follows a spool on a thread of its own. No full disk and no bug of ours stops the program."""

    def __init__(self, trace: LiveTrace, report: Reporter | None) -> None:
        self.trace = trace
        self.longest_wait = 0.0
        self._report = report
        self._pipeline: Pipeline | None = None
        """None until it is needed, and again after any error."""
        self._has_failed = self._is_behind = False
        self._bug: Exception | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self, pid: int) -> None:
        self.trace.manifest.pid = pid
        self.tell(f"if this run is killed, recover its trace with: {self.trace.recovery}")
        self._thread.start()

    def tell(self, message: str) -> None:
        if self._report:
            self._report.tell(message)

    def close(self) -> None:
        self._stop_following()
        self.trace.close()

    def step(self, looks: bool = True) -> int:
        """Takes one batch of each process. Returns how many bytes of the spool that was."""
        pipeline, contents = self._resumed(), list_segments(self.trace.spool)
        pipeline.collector.note_losses(contents)
        size = sum(map(pipeline.take, contents.processes))
        self._is_behind = pipeline.collector.bytes_left(contents) > 0
        self.trace.commit(pipeline.collector, contents)
        # An earlier trace of that name stays until this one has something to show.
        if (size or not self.trace.output.exists()) and not self.trace.link():
            self.tell(f"until the program ends, the trace is {self.trace.path}")
        # Last, so that a finding is in the trace by the time that the user reads its id.
        if looks and self._report:
            self.longest_wait = self._report.look(pipeline.analyser())
        return size

    def finish(self, progress: Progress) -> None:
        """Call it when the manifest says how the program ended.

        A bug that has stopped the analysis is raised here, once the recording is safe.
        """
        progress.advance(self._last_step, 0, 0)
        self._stop_following()
        with suppress(OSError):
            self.trace.manifest.save(self.trace.spool)
        try:
            is_complete = self._complete(progress)
        except WRITE_ERRORS as error:
            progress.end()
            self.tell(self.trace.give_up(error))
            is_complete = False
        if is_complete:
            self.trace.publish()
        if self._bug:
            whole = f"the recording is complete, in {self.trace.output}"
            self._bug.add_note(whole if is_complete else self.trace.remedy)
            raise self._bug

    @property
    def _analyses(self) -> bool:
        return self._report is not None and self._bug is None

    @property
    def _last_step(self) -> str:
        return "Analysing the rest" if self._analyses else COLLECTING

    def _resumed(self) -> Pipeline:
        if self._pipeline is None:
            max_size = self.trace.max_size if self._analyses else None
            self._pipeline = Pipeline(self.trace.resume(), max_size)
            if self._has_failed:
                self._pipeline.batch_bytes = min(self._pipeline.batch_bytes, _CAUTIOUS_BATCH)
            if self._analyses:
                self._pipeline.analyser()
        return self._pipeline

    @contextmanager
    def _surviving_a_bug(self) -> Iterator[None]:
        """Discards the pipeline on any error. A write error is raised now, and a bug at the end."""
        try:
            yield
        except Exception as error:
            self._pipeline, self._has_failed, self.longest_wait = None, True, 0.0
            if isinstance(error, WRITE_ERRORS) and not isinstance(error, _BUGS_IN_SQL):
                raise
            self._bug = self._bug or error

    def _stop_following(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _follow(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._stop.is_set() and not self._bug:
            try:
                with self._surviving_a_bug():
                    self.trace.manifest.save(self.trace.spool)
                    while not self._stop.is_set():
                        # Small batches cost more for each event, in commits above all.
                        if not (self.step() and self._is_behind):
                            self._stop.wait(_POLL_SECONDS)
            except WRITE_ERRORS as error:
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

    def _complete(self, progress: Progress) -> bool:
        """Returns whether the trace is complete. After a bug it does without the analysis."""
        is_complete = False
        if not self._bug:
            with self._surviving_a_bug():
                self._take_the_rest(progress)
                is_complete = True
                if self._report:
                    self._report.conclude(self._resumed().analyser())
        if not is_complete:
            with self._surviving_a_bug():
                # A trimmed trace's verdict is that of its results, which only the analysis extends.
                if self._resumed().store.trace.trimming:
                    self.trace.mark_incomplete()
                else:
                    self._take_the_rest(progress)
                    is_complete = True
        return is_complete

    def _take_the_rest(self, progress: Progress) -> None:
        pipeline, contents = self._resumed(), list_segments(self.trace.spool)
        done, total = 0, pipeline.collector.bytes_left(contents)
        progress.advance(self._last_step, done, total, BYTES)
        # A child that outlives the program must not keep us here.
        most = sum(segment.used for segments in contents.processes for segment in segments)
        while (size := self.step(looks=False)) and done <= most:
            done += size
            progress.advance(self._last_step, done, total, BYTES)
        if size:
            pipeline.store.add_gap(_OUTLIVED)
        pipeline.keep_size(is_last=True)
        pipeline.conclude()
        pipeline.collector.finish(self.trace.manifest, progress)
        progress.advance(SAVING, 0, 0)
