"""What a hang leaves to look at: open waits, pending work and the deepest backlog."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ...sanitizer.analysis.outstanding import OpenWait, Pending
from ...sanitizer.analysis.result import Analysis
from ...tracer.trace.events import Process, Queue
from ..console.plain import counted
from . import wording

_BRIEF = 6
_KINDS_OF_WORK = 4


def outstanding_facts(analysis: Analysis, full: bool) -> Iterator[tuple[str, str]]:
    about = Outstanding(analysis)
    most = None if full else _BRIEF
    for wait in about.waits[:most]:
        yield "Waiting", about.describe_wait(wait)
        if callers := wording.describe_callers(wait.stack):
            yield "", callers
    yield from _left_out(about.waits, most, "more thread")
    entries = {wait.event.id for wait in about.waits}
    calls = [call for call in analysis.last_calls if call.event.id not in entries]
    for call in calls[:most]:
        yield "Last call", f"{wording.describe_call(call.event)} in {_name(call.process)}"
        if callers := wording.describe_callers(call.stack):
            yield "", callers
    yield from _left_out(calls, most, "more program")
    queues = list(about.pending)
    yield from (("Pending", about.describe_pending(queue)) for queue in queues[:most])
    yield from _left_out(queues, most, "more queue")
    if backlog := about.describe_backlog(most):
        yield "Backlog", backlog


def _left_out(items: Sequence[object], most: int | None, noun: str) -> Iterator[tuple[str, str]]:
    if most is not None and len(items) > most:
        yield "", f"and {counted(len(items) - most, noun)}"


def describe_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes = int(seconds // 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60:,} h {minutes % 60} min"


class Outstanding:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.waits = sorted(analysis.open_waits, key=lambda wait: -wait.seconds)
        self.pending: dict[Queue, list[Pending]] = defaultdict(list)
        for one in analysis.pending:
            self.pending[one.queue].append(one)
        awaited = (queue for wait in self.waits for queue in wait.queues)
        self.labels = wording.label_queues(analysis, awaited)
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
        """Empty if no graph was launched."""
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
