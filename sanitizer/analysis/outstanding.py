"""What the queues and the threads were in the middle of when a trace ended."""

from typing import NamedTuple

from ...tracer.trace.events import Event, EventId, Process, Queue, Stack
from ...tracer.trace.reader import Trace


class Pending(NamedTuple):
    """An operation that the host has not seen finish."""

    queue: Queue
    event: Event
    host_waiting: bool
    process: Process


class OpenWait(NamedTuple):
    """A wait that has not returned."""

    event: Event
    process: Process
    thread: int
    seconds: float
    """From its entry until the process was last known to be alive."""
    queues: tuple[Queue, ...]
    stack: Stack

    @classmethod
    def of(cls, trace: Trace, entry: Event, queues: tuple[Queue, ...]) -> "OpenWait":
        process = trace.processes[entry.process]
        seconds = max(process.seen_ns - entry.time_ns, 0) / 1e9
        return cls(entry, process, entry.thread, seconds, queues, trace.stack(entry.stack))


class Backlog(NamedTuple):
    queue: Queue
    graphs: int
    """The most that were ever pending on it at once."""
    event: EventId
    process: Process


class LastCall(NamedTuple):
    """A process's last event. A host stuck in a blocking copy or a launch has no open wait."""

    process: Process
    event: Event
    stack: Stack
