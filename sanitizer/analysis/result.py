"""What the events of a trace show, before any gate is applied."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...tracer.progress import SILENT, Progress
from ...tracer.trace.events import EventId, Gap, GapKind, Queue, QueueKind, Run
from ...tracer.trace.reader import Trace
from ...tracer.trace.summary import KeptConflicts, Summary
from ..core.conflict import Conflict
from ..core.order import Observer
from ..findings.identity import described
from ..rules.ggml_table import BACKEND_RULES
from .analyser import SLICE, Tally, restored
from .outstanding import (
    Backlog,
    LastCall,
    OpenWait,
    Pending,
    backlogs,
    cut_processes,
    last_calls,
    open_waits,
    pending_work,
)

_LAYERS = ("ggml", "cuda", "hip", "host")


@dataclass
class Coverage:
    events: int = 0
    graph_launches: int = 0
    queued_operations: int = 0
    queues: set[Queue] = field(default_factory=set)
    """Those that were given work."""
    gaps: list[Gap] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)

    @property
    def blind(self) -> list[str]:
        """The kinds of its blind gaps, whether or not a gate allows them."""
        return sorted({str(gap.kind) for gap in self.gaps if gap.is_blind})


@dataclass
class Analysis:
    run: Run
    coverage: Coverage
    conflicts: list[Conflict] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    cut_short: list[str] = field(default_factory=list)
    """The programs whose recording ends with work pending, and not by their own exit."""
    open_waits: list[OpenWait] = field(default_factory=list)
    backlogs: list[Backlog] = field(default_factory=list)
    last_calls: list[LastCall] = field(default_factory=list)
    """Of the processes that were not seen to exit."""
    running: bool = False
    """Whether the trace is being written now."""
    trimmed: int = 0
    """How many events the trace has dropped. They count in all the rest."""


class Analyser:
    """Analyses a trace in steps, and can follow one that is being written."""

    def __init__(self, trace: Trace, observer: Observer | None = None) -> None:
        self._trace = trace
        self._tally = Tally(trace, observer)

    @property
    def position(self) -> EventId:
        """The last event that it has read."""
        return self._tally.position

    def advance(self, progress: Progress = SILENT, most: int | None = None) -> bool:
        """Returns whether it has reached the end of the trace's snapshot."""
        if most is not None:
            return self._tally.advance(most)
        start = self._trace.first_kept
        while self._tally.position < self._trace.last_event:
            done = max(self._tally.position - start, 0)
            progress.advance("Analysing", done, self._trace.last_event - start)
            self._tally.advance(SLICE)
        return True

    def analysis(self) -> Analysis:
        return conclude(self._trace, self._trace.summary or self._tally.summary())

    def finish(self) -> None:
        self._tally.finish()


def analyse(
    trace: Trace, progress: Progress = SILENT, observer: Observer | None = None
) -> Analysis:
    """An observer is told only of the events that a trimmed trace still holds."""
    analyser = Analyser(trace, observer)
    if observer or not trace.summary:
        analyser.advance(progress)
        analyser.finish()
    return analyser.analysis()


def conclude(trace: Trace, summary: Summary) -> Analysis:
    running = trace.is_live and trace.run.exit_status is None
    queues = set(summary.queues)
    # Stores are watched only under work on a queue.
    layers = {*summary.layers, *(["host"] if queues else [])}
    coverage = Coverage(
        summary.events,
        summary.graph_launches,
        summary.queued_operations,
        queues,
        [*trace.gaps, *_unverified_backends(queues), *_missing_ends(trace, running)],
        [layer for layer in _LAYERS if layer in layers],
    )
    pending = pending_work(trace, summary)
    cut_short = {one.process for one in pending if not one.process.finished and not running}
    return Analysis(
        trace.run,
        coverage,
        conflicts_of(trace, summary.conflicts),
        pending,
        [process.program for process in sorted(cut_short)],
        open_waits(trace, summary.waits),
        backlogs(trace, summary),
        last_calls(trace, summary),
        running,
        trace.dropped,
    )


def conflicts_of(trace: Trace, conflicts: Iterable[KeptConflicts]) -> list[Conflict]:
    return [described(restored(one), trace.stack) for one in conflicts]


def _missing_ends(trace: Trace, running: bool) -> list[Gap]:
    gaps = []
    if trace.dropped:
        detail = (
            f"--max-size dropped {trace.dropped:,} events before #{trace.first_kept} after they "
            "had been analysed; the findings and counts include them"
        )
        gaps.append(Gap(GapKind.TRIMMED, detail))
    cut = dict.fromkeys(process.program for process in cut_processes(trace) if not running)
    return gaps + [
        Gap(GapKind.CUT, f"the recording of {name} is cut: its last event may not be its last call")
        for name in cut
    ]


def _unverified_backends(queues: set[Queue]) -> list[Gap]:
    backends = {queue.backend for queue in queues if queue.kind is QueueKind.BACKEND}
    return [
        Gap(
            GapKind.RULES,
            f"the ordering rules of the {backend or 'unnamed'} backend are not verified, so "
            "findings that involve its transfers or frees are only possible",
        )
        for backend in sorted(backends - BACKEND_RULES.keys())
    ]
