"""What the events of a trace show, before any gate is applied."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ...tracer.trace.events import Event, Gap, GapKind, Process, Queue, QueueKind, Run
from ...tracer.trace.reader import Trace
from ..core.conflict import Conflict
from ..rules.detector import Depth
from ..rules.ggml_table import BACKEND_RULES
from .outstanding import Backlog, LastCall, OpenWait, Pending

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
    """The deepest first."""
    last_calls: list[LastCall] = field(default_factory=list)
    """Of the processes that were not seen to exit."""
    running: bool = False
    """Whether the trace is being written now."""
    trimmed: int = 0
    """How many events the trace has dropped. They count in all the rest."""


def conclude(
    trace: Trace,
    counted: Coverage,
    conflicts: list[Conflict],
    pending: list[Pending],
    open_waits: list[OpenWait],
    depths: Mapping[Queue, Depth],
    last_events: Iterable[Event],
) -> Analysis:
    """Joins what the events show with what the trace says of its run and its processes."""
    running = trace.is_live and trace.run.exit_status is None
    cut = [one for one in trace.processes.values() if not one.finished and not one.replaced]
    # Stores are watched only under work on a queue.
    layers = {*counted.layers, *(["host"] if counted.queues else [])}
    ends = _missing_ends(trace, [] if running else cut)
    coverage = replace(
        counted,
        gaps=[*trace.gaps, *_unverified_backends(counted.queues), *ends],
        layers=[layer for layer in _LAYERS if layer in layers],
    )
    cut_short = {one.process for one in pending if not one.process.finished and not running}
    backlogs = [
        Backlog(queue, *depth, trace.process_of(queue))
        for queue, depth in depths.items()
        if depth.graphs
    ]
    last = {event.process: event for event in last_events}
    return Analysis(
        trace.run,
        coverage,
        conflicts,
        pending,
        [process.program for process in sorted(cut_short)],
        open_waits,
        sorted(backlogs, key=lambda one: (-one.graphs, one.event)),
        [
            LastCall(one, event, trace.stack(event.stack))
            for one in cut
            if (event := last.get(one.id))
        ],
        running,
        trace.trimming.dropped if trace.trimming else 0,
    )


def _missing_ends(trace: Trace, cut: list[Process]) -> list[Gap]:
    gaps = []
    if (trimming := trace.trimming) and trimming.dropped:
        detail = (
            f"--max-size dropped {trimming.dropped:,} events before #{trimming.first_kept} after "
            "they had been analysed; the findings and counts include them"
        )
        gaps.append(Gap(GapKind.TRIMMED, detail))
    return gaps + [
        Gap(GapKind.CUT, f"the recording of {name} is cut: its last event may not be its last call")
        for name in dict.fromkeys(process.program for process in cut)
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
