"""What a hang leaves to look at: open waits, pending work and the deepest backlog."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...sanitizer.analysis.outstanding import OpenWait, Pending
from ...sanitizer.analysis.result import Analysis
from ...tracer.trace.events import Process, Queue, Stack
from ..console.plain import counted
from . import wording

_BRIEF = 6
_KINDS_OF_WORK = 4


def outstanding_facts(analysis: Analysis, full: bool) -> Iterator[tuple[str, str]]:
    work, most = OutstandingWork(analysis), None if full else _BRIEF
    waits = {wait.event.id: (work.describe_wait(wait), wait.stack) for wait in work.waits}
    calls = [
        (f"{wording.describe_call(call.event)} in {_name(call.process)}", call.stack)
        for call in analysis.last_calls
        if call.event.id not in waits
    ]
    sections: list[tuple[str, str, list[tuple[str, Stack]]]] = [
        ("Waiting", "more thread", list(waits.values())),
        ("Last call", "more program", calls),
        ("Pending", "more queue", [(work.describe_pending(queue), ()) for queue in work.pending]),
    ]
    for label, noun, entries in sections:
        for text, stack in entries[:most]:
            yield label, text
            if callers := wording.describe_callers(stack):
                yield "", callers
        if most and len(entries) > most:
            yield "", f"and {counted(len(entries) - most, noun)}"
    if backlog := work.describe_backlog(most):
        yield "Backlog", backlog


def describe_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes = int(seconds // 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60:,} h {minutes % 60} min"


class OutstandingWork:
    """The open waits, the longest first, and the work that is pending on each queue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.waits = sorted(analysis.open_waits, key=lambda wait: -wait.seconds)
        self.pending: dict[Queue, list[Pending]] = defaultdict(list)
        for one in analysis.pending:
            self.pending[one.queue].append(one)
        awaited = (queue for wait in self.waits for queue in wait.queues)
        self.labels = wording.label_queues(analysis, [*awaited, *self.pending])
        self._has_several_processes = len({one.process.id for one in analysis.backlogs}) > 1

    def describe_wait(self, wait: OpenWait) -> str:
        queues = wording.abridge([self.labels[queue] for queue in wait.queues], _BRIEF)
        verb = "has waited" if self._analysis.running else "had waited at least"
        return (
            f"thread {wait.thread} of {_name(wait.process)} {verb} {describe_seconds(wait.seconds)}"
            f"{queues and f' for {queues}'} in {wording.describe_call(wait.event)}"
        )

    def describe_pending(self, queue: Queue) -> str:
        pending = self.pending[queue]
        kinds = Counter(one.event.operation for one in pending).most_common()
        work = [counted(count, wording.name_operation(kind)) for kind, count in kinds]
        first, last = pending[0].event, pending[-1].event
        stretch = f"#{first.id}"
        if last is not first:
            stretch = f"from {wording.describe_call(first)} to #{last.id}"
        return (
            f"{self._queue(queue, pending[0].process)}: {wording.abridge(work, _KINDS_OF_WORK)}, "
            f"{stretch}; {self._attention(pending)}"
        )

    def _attention(self, pending: list[Pending]) -> str:
        awaited = sum(one.host_waiting for one in pending)
        running = self._analysis.running
        if not awaited:
            return "not yet waited for" if running else "never waited for"
        part = "" if awaited == len(pending) else f" for {awaited:,} of them"
        return f"the host {'is' if running else 'was'} waiting{part}"

    def describe_backlog(self, most: int | None) -> str:
        """The most graphs that each queue had pending. Empty if no graph was launched."""
        places = [
            f"{one.graphs:,} on {self._queue(one.queue, one.process)} (at #{one.event})"
            for one in self._analysis.backlogs
        ]
        listed = wording.abridge(places, most or len(places))
        return listed and f"the most graphs pending at once: {listed}"

    def _queue(self, queue: Queue, process: Process) -> str:
        label = self.labels.get(queue, queue.name)
        return f"{label} of {_name(process)}" if self._has_several_processes else label


def _name(process: Process) -> str:
    return f"{process.program} (pid {process.pid})"
