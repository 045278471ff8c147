"""Draws a trace's events, and what the core concludes from them, on tracks.

An event has a time and no length, so it is a short mark: on its thread, and on each queue that it
concerns. Flows join marks. Waits and pending work are slices around the marks.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import count

from ...sanitizer.analysis.analyser import Analyser, stored_analysis
from ...sanitizer.core.conflict import Conflict
from ...sanitizer.core.order import HOST, Actor, Edge, Observer
from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.findings.identity import DistinctConflicts, described
from ...sanitizer.gate.verdict import Gate, Result, findings_of, judge
from ...tracer.hot_loops import LazyMap
from ...tracer.progress import Progress
from ...tracer.trace.events import Event, EventId, Footprint, Operation, Queue, StackId
from ...tracer.trace.reader import Trace
from ..console.plain import counted, printable
from ..reports import facts, wording
from .trace_events import Details, Point, TraceEventFile, Track

_WAITS = {Operation.SYNCHRONIZE, Operation.EVENT_SYNCHRONIZE, Operation.DEVICE_SYNCHRONIZE}
_WAIT_ENDS = {
    Operation.WAIT_END: "returned",
    Operation.WAIT_FAILED: "failed",
    Operation.WAIT_IGNORED: "counted as nothing, and returned",
}
_QUEUE_LIFETIME = {Operation.QUEUE_NEW, Operation.QUEUE_FREE}
"""These give a queue no track: many queues are never used."""
_BATCH = 4096
_MOST_NAMES = 3
_FINDINGS = "findings"

# Nanoseconds after an event's time. Viewers round times, so no two of these are adjacent.
_MARK_START, _FLOW_OUT, _FLOW_IN, _CONFLICT, _MARK_END, _SLICE_END = 3, 6, 9, 12, 15, 18
_SPACING = 22
"""An event is moved to at least this long after the one before it."""


class _ProcessState:
    """What is still open in one process."""

    def __init__(self) -> None:
        self.time_ns = 0
        self.waits: dict[int, list[Event]] = defaultdict(list)
        """By thread, the innermost last. A callback can wait inside a wait."""
        self.pending: dict[Queue, deque[Event]] = defaultdict(deque)
        self.drawn_until: dict[Queue, int] = {}

    def tick(self, time_ns: int = 0) -> int:
        self.time_ns = max(time_ns, self.time_ns + _SPACING)
        return self.time_ns


class Exporter(Observer):
    def __init__(self, trace: Trace, gate: Gate, file: TraceEventFile) -> None:
        self._trace, self._gate, self._file = trace, gate, file
        self._states: dict[int, _ProcessState] = defaultdict(_ProcessState)
        # The system's own numbers repeat, after an exec and between containers.
        self._numbers = count(1)
        self._pids = LazyMap[int, int](lambda _: next(self._numbers))
        self._tracks = LazyMap[tuple[int, Queue | str], Track](
            lambda key: Track(self._pids[key[0]], next(self._numbers))
        )
        self._callers = LazyMap[StackId | None, str](
            lambda stack: printable(wording.describe_callers(trace.stack(stack)))
        )
        self._holes = deque(trace.holes)
        self._marked: set[tuple[EventId, Actor]] = set()
        """The marks that the current event has made."""
        self._distinct = DistinctConflicts()
        self._findings = LazyMap(self._findings_of)

    def run(self, progress: Progress) -> None:
        trace, analyser = self._trace, Analyser(self._trace, self)
        while analyser.position < trace.last_event:
            progress.advance("Exporting", analyser.position, trace.last_event)
            analyser.feed(self._drawn(trace.events(analyser.position + 1, most=_BATCH)))
        result = judge(stored_analysis(trace) or analyser.analysis(), self._gate)
        for process in self._states:
            self._cut_off(process, "the trace ends", trace.processes[process].seen_ns)
        for finding in result.findings:
            self._draw_finding(finding)
        self._name_tracks(result)
        self._file.finish(_about(result))

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        if actor:
            self._mark(event, actor)
            self._states[event.process].pending[actor].append(event)

    def edge(self, edge: Edge) -> None:
        token, cause = edge.token, edge.cause
        if token.event is cause or token.event.operation in _WAITS:
            self._mark(token.event, token.queue)
        self._mark(cause, edge.waiter)
        start = self._point(token.event, token.queue, _FLOW_OUT)
        end = self._point(cause, edge.waiter, _FLOW_IN)
        self._file.flow("order", edge.rule or "wait", start, end)
        if edge.waiter is HOST:
            for queue, newest in token.clock.items():
                ending = f"the host has waited, at #{cause.id}"
                self._draw_pending(cause.process, queue, newest, ending)

    def conflict(self, conflict: Conflict) -> None:
        (earlier, queue, _), (later, actor, _) = conflict.earlier, conflict.later
        for name in self._findings[self._distinct.number(conflict)]:
            start, end = self._point(earlier, queue, _FLOW_OUT), self._point(later, actor, _FLOW_IN)
            self._file.flow("conflict", f"missing wait: {name}", start, end)
            details = {"earlier": earlier.id, "later": later.id, "conflicts": conflict.count}
            self._file.instant("conflict", name, self._point(later, actor, _CONFLICT), details)

    def _findings_of(self, number: int) -> list[str]:
        """The titles of those that a distinct conflict belongs to. None if it is suppressed."""
        conflict = described(self._distinct.conflicts[number], self._trace.stack)
        return list(map(_title, findings_of([conflict], self._gate)))

    def _drawn(self, events: Iterable[Event]) -> Iterator[Event]:
        """Gives each event its time on the timeline, and draws it around its analysis."""
        for recorded in events:
            self._cross_holes(recorded)
            state = self._states[recorded.process]
            event = recorded._replace(time_ns=state.tick(recorded.time_ns))
            self._marked.clear()
            if event.operation in _WAITS:
                state.waits[event.thread].append(event)
            else:
                self._mark(event, HOST)
                if event.operation not in _QUEUE_LIFETIME:
                    self._mark(event, event.queue)
            yield event
            if event.operation in _WAIT_ENDS:
                self._end_wait(event)

    def _cross_holes(self, event: Event) -> None:
        while self._holes and self._holes[0].next_event <= event.id:
            hole = self._holes.popleft()
            for process in [one for one in self._states if hole.process in (None, one)]:
                self._cut_off(process, "events are missing")
                point = Point(self._tracks[process, _FINDINGS], self._states[process].time_ns)
                self._file.instant("gap", "events are missing", point, {"before": hole.next_event})

    def _cut_off(self, process: int, reason: str, time_ns: int = 0) -> None:
        """Ends all that is open."""
        state = self._states[process]
        state.tick(time_ns)
        for waits in state.waits.values():
            while waits:
                self._draw_wait(waits.pop(), f"no return was seen: {reason}")
                state.tick()
        for queue, pending in list(state.pending.items()):
            self._draw_pending(process, queue, pending[-1].id, f"no wait was seen: {reason}")

    def _end_wait(self, end: Event) -> None:
        state = self._states[end.process]
        waits = state.waits[end.thread]
        while any(entry.id == end.related for entry in waits):
            if (entry := waits.pop()).id == end.related:
                self._draw_wait(entry, f"{_WAIT_ENDS[end.operation]} at #{end.id}")
            else:
                self._draw_wait(entry, "no return was seen")
                state.tick()

    def _draw_wait(self, entry: Event, ending: str) -> None:
        end_ns = self._states[entry.process].time_ns + _SLICE_END
        details = {**self._details(entry), "end": ending}
        self._file.slice("wait", _name(entry), self._point(entry, HOST, 0), end_ns, details)

    def _draw_pending(self, process: int, queue: Queue, newest: EventId, ending: str) -> None:
        """One slice for the operations that end together. It starts after the one before it."""
        state = self._states[process]
        pending, done = state.pending[queue], []
        while pending and pending[0].id <= newest:
            done.append(pending.popleft())
        if not pending:
            del state.pending[queue]
        if done:
            start_ns = max(done[0].time_ns, state.drawn_until.get(queue, 0))
            if start_ns > state.time_ns:  # This event has ended a slice already.
                state.tick()
            state.drawn_until[queue] = state.time_ns + _SLICE_END + 2
            kinds = Counter(wording.name_operation(event.operation) for event in done)
            work = [counted(number, kind) for kind, number in kinds.most_common()]
            name = f"pending: {wording.abridge(work, _MOST_NAMES)}"
            details: Details = {"first": done[0].id, "last": done[-1].id, "end": ending}
            start = Point(self._tracks[process, queue], start_ns)
            self._file.slice("pending", name, start, state.time_ns + _SLICE_END, details)

    def _mark(self, event: Event, actor: Actor) -> None:
        if (event.id, actor) not in self._marked:
            self._marked.add((event.id, actor))
            start, end_ns = self._point(event, actor, _MARK_START), event.time_ns + _MARK_END
            self._file.slice("event", _name(event), start, end_ns, self._details(event))

    def _point(self, event: Event, actor: Actor, offset_ns: int) -> Point:
        track = self._tracks[event.process, actor or f"host thread {event.thread}"]
        return Point(track, event.time_ns + offset_ns)

    def _details(self, event: Event) -> Details:
        accesses = event.footprint.accesses if event.footprint else ()
        names = [one.tensor for one in accesses] if len(accesses) <= _MOST_NAMES else []
        details: Details = {
            "event": event.id,
            "queue": printable(event.queue.name) if event.queue else "",
            "tensors": printable(", ".join(filter(None, dict.fromkeys(names)))),
            "callers": self._callers[event.stack],
        }
        return {key: value for key, value in details.items() if value}

    def _draw_finding(self, finding: GroupedFinding) -> None:
        details = {
            "summary": printable(summary(finding)),
            "certainty": finding.certainty,
            "conflicts": f"{finding.count:,}",
            "gate": wording.describe_standing(finding, self._gate) or "fails",
            **_joined(facts.finding_facts(finding, full=False)),
        }
        event = finding.example.later.event
        point = Point(self._tracks[event.process, _FINDINGS], max(event.time_ns, 0))
        self._file.instant("finding", _title(finding), point, details)

    def _name_tracks(self, result: Result) -> None:
        queues = (owner for _, owner in self._tracks if isinstance(owner, Queue))
        labels = wording.label_queues(result.analysis, queues)
        for (_, owner), track in self._tracks.items():
            name = owner if isinstance(owner, str) else f"{labels[owner]} (pending, not GPU time)"
            self._file.name_track(track, printable(name))
        for number, track in {process: one for (process, _), one in self._tracks.items()}.items():
            process = self._trace.processes[number]
            self._file.name_process(track, printable(f"{process.program} (pid {process.pid})"))


def _name(event: Event) -> str:
    name = wording.name_operation(event.operation)
    return printable(f"{name} ({event.call.name})") if event.call else name


def _title(finding: GroupedFinding) -> str:
    return f"{finding.kind} {finding.id}"


def _about(result: Result) -> Details:
    verdict = f"{result.verdict} ({wording.describe_verdict(result)})"
    doubts = (("Doubts", doubt) for doubt in result.doubts)
    return _joined([("Verdict", verdict), *doubts, *facts.run_facts(result)])


def _joined(lines: Iterable[facts.Fact]) -> dict[str, str]:
    """A report's lines by label. A line without one continues the line before it."""
    texts: dict[str, list[str]] = defaultdict(list)
    label = ""
    for given, text in lines:
        label = str(given) or label
        texts[label].append(printable(text))
    return {label: "; ".join(parts) for label, parts in texts.items()}
