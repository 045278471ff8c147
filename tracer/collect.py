"""Turns a spool into a trace."""

import os
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from .errors import TraceError
from .events import Gap, GapKind
from .manifest import Manifest
from .progress import SILENT, Progress
from .simulation import read_notes
from .spool import EVENTS_LOST, PROCESS_EXITED, DamagedSegmentError, Segment, list_segments
from .writer import ProcessWriter, TraceWriter

_DAMAGED = Gap(GapKind.LOST, "events were lost: part of the spool is missing or damaged")
_STOPPED = Gap(GapKind.LOST, "events were lost: the recorder ran out of disk space or memory")


def check_destination(output: Path) -> None:
    if output.exists() and not output.is_file():
        raise TraceError(f"{output} is not a regular file; give -o the name of the trace to write")
    if not output.parent.is_dir():
        raise TraceError(f"there is no folder {output.parent}; create it, or choose another -o")


def collect(spool: Path, output: Path, manifest: Manifest, progress: Progress = SILENT) -> None:
    """`output` is replaced only by a complete trace."""
    try:
        descriptor, draft = tempfile.mkstemp(prefix=".hazard-trace-", dir=output.parent)
        try:
            with closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode = OFF")
                connection.execute("PRAGMA synchronous = OFF")
                _Collector(TraceWriter(connection), manifest, progress).read(spool)
            os.fsync(descriptor)
            os.replace(draft, output)
        finally:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise TraceError(f"cannot write {output}: {reason}") from error


class _Collector:
    def __init__(self, trace: TraceWriter, manifest: Manifest, progress: Progress) -> None:
        self._trace = trace
        self._manifest = manifest
        self._progress = progress
        self._last_event = 0
        self._bytes_read = 0
        self._bytes_in_all = 0
        self._time_origin = 0

    def read(self, spool: Path) -> None:
        processes, unreadable = list_segments(spool)
        self._bytes_in_all = sum(segment.used for process in processes for segment in process)
        self._time_origin = processes[0][0].start_time if processes else 0
        for segments in processes:
            self._read_process(segments)
        if unreadable:
            self._trace.add_gap(_DAMAGED)
        elif not processes and not self._manifest.run.failed:
            self._trace.add_gap(Gap(GapKind.UNOBSERVED, self._manifest.silence))
        self._finish(spool, saw_ggml=bool(processes))

    def _read_process(self, segments: list[Segment]) -> None:
        process = ProcessWriter(self._trace, self._last_event + 1, self._time_origin)
        for segment in segments:
            self._progress.advance("Collecting events", self._bytes_read, self._bytes_in_all)
            self._bytes_read += segment.used
            if segment.flags & EVENTS_LOST:
                self._trace.add_gap(_STOPPED)
            try:
                process.add_segment(segment.records())
            except DamagedSegmentError:
                # Past a hole the waits are unknown, so what follows could be a false alarm.
                self._trace.add_gap(_DAMAGED)
                break
        self._last_event = process.last_event
        self._end_process(process, segments[-1])

    def _end_process(self, process: ProcessWriter, last: Segment) -> None:
        finished = bool(last.flags & PROCESS_EXITED)
        self._trace.insert("processes", [(process.id, last.pid, process.program, finished)])
        # The program's own status is known. A shell in between can hide a child's.
        is_child = self._manifest.pid not in (None, last.pid)
        if is_child and not finished and not self._manifest.run.told_to_stop:
            detail = f"{process.program} was not seen to exit: it died, or outlived the program"
            self._trace.add_gap(Gap(GapKind.DIED, detail))

    def _finish(self, spool: Path, saw_ggml: bool) -> None:
        run = self._manifest.run
        gaps = self._manifest.gaps
        if run.simulation:
            notes = read_notes(spool)
            run = replace(run, invalid_indices=notes.invalid_indices)
            # A program that failed had no chance to use the simulation, and needs no advice on it.
            if notes.failure or notes.unsupported or not run.failed:
                gaps = [*gaps, *notes.gaps(saw_ggml)]
        for gap in gaps:
            self._trace.add_gap(gap)
        self._trace.finish(run, self._progress)
