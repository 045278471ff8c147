"""The operations that the host has not waited for. Only these can conflict.

Most operations conflict with nothing, and must be cheap. So each access is sifted in three steps:

1. Was its buffer used after the horizon, the event up to which all work is ordered before it?
2. Is some queue's last use of that buffer not ordered before it? That queue is a suspect.
3. Which of the suspect's operations are near its bytes?
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat

from ...tracer.trace.events import Access, Buffer, Event, EventId, Footprint, Mode, Operation, Queue
from ...tracer.trace.summary import Depth
from .clocks import Clock
from .repeats import EVENT_ID, Pattern, RepeatIndex, Repeats

Suspects = Clock
"""For each suspect, its last operation that may conflict with the new one."""
LastUses = dict[Buffer, EventId]

SEARCH_ALLOWANCE = 8
"""A line is searched one by one up to so many steps for each of its operations. Beyond that it gets
an index, which costs more to keep than a few searches and much less than many."""
_HEAD_START = 64
_COST_OF_A_MATCH = 8
_SMALL_FOOTPRINT = 8
_SWEEP_INTERVAL = 4096
_READ, _GRAPH_LAUNCH = Mode.READ, Operation.GRAPH_LAUNCH
_NO_DEPTH = Depth()


def representatives(footprint: Footprint) -> tuple[Access, ...]:
    """Accesses that stand for all its buffers and modes."""
    return footprint.accesses if len(footprint.accesses) <= _SMALL_FOOTPRINT else footprint.outline


class _Line:
    """One queue's operations, oldest first. Those ahead of `first` are retired."""

    # Most lines last for one operation, so they begin with as little as they can.
    first = dropped = searched = horizon = 0
    graphs: deque[EventId] | None = None
    index: RepeatIndex | None = None
    indexed = 0
    """Where the operations begin that the index does not have yet."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.events: list[Event] = []
        self.footprints: list[Footprint] = []
        self.reads: LastUses = {}
        self.writes: LastUses = {}

    def near(self, footprint: Footprint, after: EventId, last: EventId) -> list[Repeats]:
        start = bisect_right(self.events, after, self.first, key=EVENT_ID)
        end = bisect_right(self.events, last, start, key=EVENT_ID)
        allowance = SEARCH_ALLOWANCE * (self.dropped + len(self.events) + _HEAD_START)
        if self.searched + end - start <= allowance:
            found = self._search(footprint, start, end)
        else:
            found = list(self._complete_index().near(footprint, after))
        return sorted(found, key=lambda repeats: repeats.events[-1].id) if found[1:] else found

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
            self.dropped += end
            self.first, self.indexed = 0, max(self.indexed - end, 0)

    def _pattern(self, position: int) -> Pattern:
        event = self.events[position]
        parts = self.queue, self.footprints[position], event.operation, event.stack
        return tuple.__new__(Pattern, parts)

    def _search(self, footprint: Footprint, start: int, end: int) -> list[Repeats]:
        buffers = {access.buffer for access in representatives(footprint)}
        found: dict[Pattern, Repeats] = {}
        self.searched += end - start
        for position, other in enumerate(self.footprints[start:end], start):
            accesses = other.accesses
            for access in accesses if len(accesses) <= _SMALL_FOOTPRINT else other.outline:
                if access.buffer in buffers:
                    if (pattern := self._pattern(position)) not in found:
                        found[pattern] = Repeats(pattern)
                    found[pattern].events.append(self.events[position])
                    self.searched += _COST_OF_A_MATCH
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
        self._uses: LastUses = {}
        self._sweep_at = _SWEEP_INTERVAL

    def __iter__(self) -> Iterator[tuple[Queue, Event]]:
        for queue, line in self.lines.items():
            yield from ((queue, event) for event in line.events[line.first :])

    def has_up_to(self, queue: Queue, newest: EventId) -> bool:
        line = self.lines.get(queue)
        return line is not None and line.events[line.first].id <= newest

    def suspects(self, accesses: Sequence[Access], clock: Clock) -> Suspects:
        """`clock` is that of whoever makes the accesses."""
        found: Suspects = {}
        for access in accesses:
            buffer, writes = access.buffer, access.mode is not _READ
            for queue, line in self.lines.items():
                last = line.writes.get(buffer, 0)
                if writes and (read := line.reads.get(buffer, 0)) > last:
                    last = read
                if last > clock.get(queue, 0) and last > self._host.get(queue, 0):
                    found[queue] = max(last, found.get(queue, 0))
        return found

    def add(
        self, queue: Queue, event: Event, footprint: Footprint, clock: Clock
    ) -> Suspects | None:
        """`clock` is the queue's, and includes this event."""
        number, accesses = event.id, footprint.accesses
        line = self.lines.get(queue)
        if line is None:
            line = self.lines[queue] = _Line(queue)
        line.events.append(event)
        line.footprints.append(footprint)
        if event.operation is _GRAPH_LAUNCH:
            self._count_graph(line, number)
        uses, horizon = self._uses, line.horizon
        recent = []
        for access in accesses if len(accesses) <= _SMALL_FOOTPRINT else footprint.outline:
            buffer = access.buffer
            if uses.get(buffer, 0) > horizon:
                recent.append(access)
            uses[buffer] = number
            if access.mode is _READ:
                line.reads[buffer] = number
            else:
                line.writes[buffer] = number
        if not recent or len(self.lines) == 1:
            return None
        line.horizon = min(map(clock.get, self.lines, repeat(0)))
        return self.suspects(recent, clock)

    def near(
        self, queue: Queue, footprint: Footprint, after: EventId, last: EventId
    ) -> list[Repeats]:
        """At least the queue's patterns that conflict with it between those two events."""
        line = self.lines.get(queue)
        return line.near(footprint, after, last) if line else []

    def retire(self) -> None:
        """Call it when the host's clock has advanced."""
        for queue, line in list(self.lines.items()):
            newest = self._host.get(queue, 0)
            if line.events[-1].id <= newest:
                del self.lines[queue]
            elif line.events[line.first].id <= newest:
                line.retire_through(newest)
        if len(self._uses) > self._sweep_at:
            self._forget_the_done()

    def _forget_the_done(self) -> None:
        for line in self.lines.values():
            oldest = line.events[line.first].id
            line.reads = {buffer: last for buffer, last in line.reads.items() if last >= oldest}
            line.writes = {buffer: last for buffer, last in line.writes.items() if last >= oldest}
        in_use = (buffer for one in self.lines.values() for buffer in (*one.reads, *one.writes))
        self._uses = {buffer: self._uses[buffer] for buffer in in_use}
        self._sweep_at = 2 * len(self._uses) + _SWEEP_INTERVAL

    def _count_graph(self, line: _Line, launch: EventId) -> None:
        line.graphs = line.graphs or deque()
        line.graphs.append(launch)
        if len(line.graphs) > self.depths.get(line.queue, _NO_DEPTH).graphs:
            self.depths[line.queue] = Depth(len(line.graphs), launch)
