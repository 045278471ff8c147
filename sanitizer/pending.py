"""The operations that the host has not waited for. Only these can conflict.

Most operations conflict with nothing, and must be cheap. So each buffer remembers only the newest
use and the newest write by each queue. When one of those is not ordered before a new operation,
that queue is a suspect, and only then are its operations looked at.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator

from ..tracer.events import Buffer, Event, EventId, Footprint, Mode, Operation, Queue
from ..tracer.summary import Depth
from .clocks import Clock
from .repeats import EVENT_ID, Pattern, RepeatIndex, Repeats

Suspects = Clock
"""For each suspect, its newest operation that is ordered before the new one."""

SHORT_LINE = 32
"""Up to so many operations are searched one by one, and more through an index."""
_SMALL_FOOTPRINT = 8
_SWEEP_INTERVAL = 4096
_READ, _GRAPH_LAUNCH = Mode.READ, Operation.GRAPH_LAUNCH
_NO_DEPTH = Depth()


class _Line:
    """One queue's operations, oldest first. Those ahead of `first` are retired."""

    __slots__ = ("events", "first", "footprints", "graphs", "index", "indexed", "queue")

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.events: list[Event] = []
        self.footprints: list[Footprint] = []
        self.first = 0
        self.graphs: deque[EventId] = deque()
        self.index: RepeatIndex | None = None
        self.indexed = 0
        """Where the operations begin that the index does not have yet."""

    def near(self, footprint: Footprint, after: EventId) -> list[Repeats]:
        start = bisect_right(self.events, after, self.first, key=EVENT_ID)
        if len(self.events) - start <= SHORT_LINE:
            found = self._sharing_a_buffer(footprint, start)
        else:
            found = list(self._complete_index().near(footprint, after))
        return sorted(found, key=lambda repeats: repeats.events[-1].id)

    def retire_through(self, newest: EventId) -> None:
        end = bisect_right(self.events, newest, self.first, key=EVENT_ID)
        if self.index:
            for position in range(self.first, min(end, self.indexed)):
                self.index.retire(self._pattern(position))
        while self.graphs and self.graphs[0] <= newest:
            self.graphs.popleft()
        self.first = end
        if 2 * end >= len(self.events):
            del self.events[:end], self.footprints[:end]
            self.first, self.indexed = 0, max(self.indexed - end, 0)

    def _pattern(self, position: int) -> Pattern:
        event = self.events[position]
        return Pattern(self.queue, self.footprints[position], event.operation, event.stack)

    def _sharing_a_buffer(self, footprint: Footprint, start: int) -> list[Repeats]:
        buffers = {access.buffer for access in footprint.outline}
        found: dict[Pattern, Repeats] = {}
        for position, other in enumerate(self.footprints[start:], start):
            accesses = other.accesses
            for access in accesses if len(accesses) <= _SMALL_FOOTPRINT else other.outline:
                if access.buffer in buffers:
                    pattern = self._pattern(position)
                    found.setdefault(pattern, Repeats(pattern)).events.append(self.events[position])
                    break
        return list(found.values())

    def _complete_index(self) -> RepeatIndex:
        self.index = self.index or RepeatIndex()
        for position in range(max(self.indexed, self.first), len(self.events)):
            self.index.add(self._pattern(position), self.events[position])
        self.indexed = len(self.events)
        return self.index


class PendingWork:
    def __init__(self, host: Clock) -> None:
        self._host = host
        self.lines: dict[Queue, _Line] = {}
        """Only of the queues that have work pending."""
        self.depths: dict[Queue, Depth] = {}
        self._newest: dict[Buffer, tuple[Clock, Clock]] = {}
        """Each buffer's writes, and its uses of any kind."""
        self._sweep_at = _SWEEP_INTERVAL

    def __iter__(self) -> Iterator[tuple[Queue, Event]]:
        for queue, line in self.lines.items():
            yield from ((queue, event) for event in line.events[line.first :])

    def has_up_to(self, queue: Queue, newest: EventId) -> bool:
        line = self.lines.get(queue)
        return line is not None and line.events[line.first].id <= newest

    def suspects(self, footprint: Footprint, clock: Clock) -> Suspects:
        """For an operation of the host."""
        accesses, found = footprint.accesses, {}
        for access in accesses if len(accesses) <= _SMALL_FOOTPRINT else footprint.outline:
            if newest := self._newest.get(access.buffer):
                for queue, last in newest[access.mode is not _READ].items():
                    if last > clock.get(queue, 0):
                        found[queue] = clock.get(queue, 0)
        return found

    def add(self, queue: Queue, event: Event, footprint: Footprint, clock: Clock) -> Suspects:
        """`clock` is the queue's, and includes this event."""
        number, accesses, found = event.id, footprint.accesses, {}
        line = self.lines.get(queue) or self._begin_line(queue)
        line.events.append(event)
        line.footprints.append(footprint)
        if event.operation is _GRAPH_LAUNCH:
            self._count_graph(line, number)
        for access in accesses if len(accesses) <= _SMALL_FOOTPRINT else footprint.outline:
            writes, uses = self._newest.get(access.buffer) or self._begin_buffer(access.buffer)
            uses[queue] = number
            if access.mode is _READ:
                rivals = writes
            else:
                rivals, writes[queue] = uses, number
            for other, last in rivals.items():
                if last > clock.get(other, 0) and last > self._host.get(other, 0):
                    found[other] = max(clock.get(other, 0), self._host.get(other, 0))
        return found

    def near(self, queue: Queue, footprint: Footprint, after: EventId) -> list[Repeats]:
        """At least the queue's patterns with an operation after `after` that overlaps."""
        line = self.lines.get(queue)
        return line.near(footprint, after) if line else []

    def retire(self) -> None:
        """Call it when the host's clock has advanced."""
        for queue, line in list(self.lines.items()):
            newest = self._host.get(queue, 0)
            if line.events[-1].id <= newest:
                del self.lines[queue]
            elif line.events[line.first].id <= newest:
                line.retire_through(newest)
        if len(self._newest) > self._sweep_at:
            self.forget_the_done()

    def forget_the_done(self) -> None:
        for buffer, (writes, uses) in list(self._newest.items()):
            for queue in [queue for queue in uses if not self.has_up_to(queue, uses[queue])]:
                del uses[queue]
                writes.pop(queue, None)
            if not uses:
                del self._newest[buffer]
        self._sweep_at = 2 * len(self._newest) + _SWEEP_INTERVAL

    def _begin_line(self, queue: Queue) -> _Line:
        line = self.lines[queue] = _Line(queue)
        return line

    def _begin_buffer(self, buffer: Buffer) -> tuple[Clock, Clock]:
        return self._newest.setdefault(buffer, ({}, {}))

    def _count_graph(self, line: _Line, launch: EventId) -> None:
        line.graphs.append(launch)
        if len(line.graphs) > self.depths.get(line.queue, _NO_DEPTH).graphs:
            self.depths[line.queue] = Depth(len(line.graphs), launch)
