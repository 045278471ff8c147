"""The way from a spool to a trace: each batch is decoded, then stored and analysed side by side.

Memory stays flat however long the run, but for a few hundred bytes for each stream ever made.
"""

import time
from itertools import count, islice
from pathlib import Path

from ...sanitizer.analysis.analyser import Analyser
from ...sanitizer.analysis.stored import analyzer_version, evidence, to_rows
from ...tracer.collect.collector import BATCH_BYTES, Collector, DecodedBatch
from ...tracer.collect.offline import taking_over
from ...tracer.errors import DamagedTraceError, TraceError
from ...tracer.hot_loops import spare_survivors, without_cycle_collection
from ...tracer.progress import BYTES, SILENT, Progress
from ...tracer.spool.segments import Segment
from ...tracer.trace.events import Gap, GapKind
from ...tracer.trace.folds import FoldedEvents
from ...tracer.trace.trimming import Trimmer

COLLECTING = "Collecting events"
SAVING = "Saving the trace"

_FORGOTTEN = Gap(
    GapKind.LOST, "events were lost: work was pending since before the oldest event that was kept"
)
_NO_LIMIT = 2**62
_BATCHES_PER_LIMIT = 32
_LIMIT_PER_EVIDENCE_EVENT = 200
"""Bytes. An event takes about 40, so the events around conflicts get a fifth of the limit."""
_RESULTS_TIME_SHARE = 0.05
WORTH_CONCLUDING = 20_000
"""A trace with fewer events is analysed again in less time than a command takes to start."""
_EVENTS_PER_RESULT = 20
"""Reading a row of results costs about as much as analysing so many events."""


class Pipeline:
    """Stores each batch, and analyses it too once a caller or trimming has needed `analyser`."""

    def __init__(self, collector: Collector, max_size: int | None) -> None:
        self.collector = collector
        self.store = collector.store
        self._trimmer = Trimmer(self.store, max_size or _NO_LIMIT)
        self.batch_bytes = min(BATCH_BYTES, self._trimmer.limit // _BATCHES_PER_LIMIT)
        self._analyser: Analyser | None = None
        self._single_events = self._stored_conflicts = 0
        self._stale_at = 0.0
        self._full_batches = count(1)

    def take(self, segments: list[Segment]) -> int:
        """Takes one batch of a process. Returns how many bytes that was: 0 if none is left."""
        with without_cycle_collection():
            size = self._pass_on(self.collector.take(segments, self.batch_bytes))
            if size and size > self.batch_bytes // 2:
                spare_survivors(next(self._full_batches))
        if size is not None:
            self.keep_size()
        return size or 0

    def _pass_on(self, batch: DecodedBatch | None) -> int | None:
        """Stores and analyses a batch. Its events die here, before the cycle collector resumes."""
        if batch is None:
            return None
        self.store.add_events(batch.parts)
        singles = (part for part in batch.parts if not isinstance(part, FoldedEvents))
        self._single_events += sum(len(ids) for ids, *_ in singles)
        if self._analyser:
            for part in batch.parts:
                if isinstance(part, FoldedEvents):
                    # The analyser reads only the steps that it needs.
                    self._analyser.read_to(part.last)
                else:
                    self._analyser.feed(self.store.trace.events_of(part))
        return batch.size

    @property
    def is_slow_to_read(self) -> bool:
        """Whether most events are in no fold. Reading those back costs more than analysing them."""
        return self._single_events >= max(WORTH_CONCLUDING, self.store.trace.last_event // 2)

    def analyser(self) -> Analyser:
        """The analyser, which has been fed every event that has been taken."""
        if self._analyser is None:
            self._analyser = Analyser(self.store.trace)
            if not self._analyser.resume():
                self.store.add_gap(_FORGOTTEN)
        return self._analyser

    def keep_size(self, is_last: bool = False) -> None:
        """Trims the trace when due. Its stored results may lag in counts, never in findings."""
        is_due = self._trimmer.is_due()
        if not is_due and not self.store.trace.trimming:
            return
        analyser = self.analyser()
        has_news = len(analyser.conflicts) > self._stored_conflicts
        if is_due or is_last or has_news or time.monotonic() > self._stale_at:
            start = time.monotonic()
            analysis, budget = analyser.analysis(), self._trimmer.limit // _LIMIT_PER_EVIDENCE_EVENT
            self._trimmer.update(to_rows(analysis), evidence(analysis, budget))
            self._stored_conflicts = len(analysis.conflicts)
            self._stale_at = start + (time.monotonic() - start) / _RESULTS_TIME_SHARE

    def conclude(self) -> None:
        """Leaves the results in a whole trace, so that `check` need not find them again."""
        store, analyser, events = self.store, self._analyser, self.store.trace.last_event
        if not analyser or events < WORTH_CONCLUDING or store.trace.trimming:
            return
        most = events // _EVENTS_PER_RESULT
        rows = list(islice(to_rows(analyser.analysis()), most))
        if len(rows) < most and not store.trace.reinterpreted:
            store.insert("results", ((None, *row) for row in rows))
            store.insert("conclusion", [(1, analyzer_version(), 0)])


def collect(
    spool: Path,
    output: Path,
    progress: Progress = SILENT,
    *,
    max_size: int | None = None,
    root: Path | None = None,
) -> None:
    """Makes a trace from a spool, which stays as it is. Only a complete trace replaces `output`.

    One that is slow to read is analysed on the way, so that `check` need not read it.
    """
    try:
        _collect(spool, output, progress, max_size, root, concludes=True)
    except Exception as error:
        if isinstance(error, TraceError) and not isinstance(error, DamagedTraceError):
            raise
        # A bug in the analysis must not cost the trace. `check` will meet it, and report it.
        _collect(spool, output, progress, max_size, root, concludes=False)


def _collect(
    spool: Path,
    output: Path,
    progress: Progress,
    max_size: int | None,
    root: Path | None,
    concludes: bool,
) -> None:
    progress.advance("Reading the spool", 0, 0)
    with taking_over(spool, output, root) as backfill:
        if backfill:
            collector, contents, manifest, running = backfill
            pipeline = Pipeline(collector, max_size)
            collector.note_losses(contents)
            done, total = 0, collector.bytes_left(contents)
            progress.advance(COLLECTING, done, total, BYTES)
            for segments in contents.processes:
                while size := pipeline.take(segments):
                    if concludes and pipeline.is_slow_to_read:
                        pipeline.analyser()
                    done += size
                    progress.advance(COLLECTING, done, total, BYTES)
            pipeline.keep_size(is_last=True)
            if concludes:
                pipeline.conclude()
            collector.finish(manifest, progress, running)
        progress.advance(SAVING, 0, 0)
