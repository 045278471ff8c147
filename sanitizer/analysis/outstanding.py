"""What the queues and the threads were in the middle of when a trace ended."""

from collections.abc import Iterable
from typing import NamedTuple

from ...tracer.trace.events import Event, EventId, Process, Queue, Stack
from ...tracer.trace.reader import Trace
from ...tracer.trace.summary import Summary, Wait


class Pending(NamedTuple):
    queue: Queue
    event: Event
    host_waiting: bool
    process: Process


class OpenWait(NamedTuple):
    event: Event
    process: Process
    thread: int
    seconds: float
    """From its entry until the process was last known to be alive."""
    queues: tuple[Queue, ...]
    stack: Stack


class Backlog(NamedTuple):
    queue: Queue
    graphs: int
    """The most that were ever pending on it at once."""
    event: EventId
    process: Process


class LastCall(NamedTuple):
    process: Process
    event: Event
    stack: Stack


def last_calls(trace: Trace, summary: Summary) -> list[LastCall]:
    """A host that is stuck in a blocking copy or in a launch has no open wait, only this."""
    return [
        LastCall(process, event, trace.stack(event.stack))
        for process in cut_processes(trace)
        if (event := summary.last_events.get(process.id))
    ]


def cut_processes(trace: Trace) -> list[Process]:
    return [one for one in trace.processes.values() if not one.finished and not one.replaced]


def pending_work(trace: Trace, summary: Summary) -> list[Pending]:
    processes = {queue: trace.process_of(queue) for queue in {one.queue for one in summary.pending}}
    return [Pending(*one, processes[one.queue]) for one in summary.pending]


def open_waits(trace: Trace, waits: Iterable[Wait]) -> list[OpenWait]:
    found = []
    for event, queues in waits:
        moment = trace.moment(event.id)
        process = trace.processes[moment.process]
        seconds = max(process.seen_ns - moment.time_ns, 0) / 1e9
        stack = trace.stack(event.stack)
        found.append(OpenWait(event, process, moment.thread, seconds, queues, stack))
    return found


def backlogs(trace: Trace, summary: Summary) -> list[Backlog]:
    """The deepest first."""
    found = (
        Backlog(queue, *depth, trace.process_of(queue))
        for queue, depth in summary.queues.items()
        if depth.graphs
    )
    return sorted(found, key=lambda one: (-one.graphs, one.event))
