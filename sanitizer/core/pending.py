"""The operations that the host has not waited for. Only these can conflict.

Most operations conflict with nothing, and must be cheap. So each access is sifted in three steps:

1. Was its buffer used after the horizon, the event up to which all work is ordered before it?
2. Which queues' last use of that buffer is not ordered before it?
3. Which of those queues' operations are near its bytes?
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import repeat

from ...tracer.trace.events import Access, Buffer, Event, EventId, Footprint, Mode, Queue
from .repeats import EVENT_ID, RepeatIndex, Repeats, pattern_of
from .state import State

Clock = dict[Queue, EventId]
"""For each queue, its newest operation that is ordered before the clock's owner."""
UnorderedQueues = dict[Queue, EventId]
"""For each queue that may conflict with a new operation, its last operation that may."""
LastUses = dict[Buffer, EventId]

SEARCH_ALLOWANCE = 8
"""A queue is searched one by one up to so many steps for each of its operations. Beyond that it
gets an index, which costs more to keep than a few searches and much less than many."""
_HEAD_START = 64
_COST_OF_A_MATCH = 8
_SWEEP_INTERVAL = 4096
_READ = Mode.READ
_NONE: UnorderedQueues = {}


class PendingOperations:
    """One queue's operations, oldest first. Those ahead of `first` are retired."""

    first = dropped = searched = horizon = 0
    index: RepeatIndex | None = None
    indexed = 0
    """Where the operations begin that the index does not have yet."""

    def __init__(self) -> None:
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
                self.index.retire(self.events[position], self.footprints[position])
        self.first = end
        if 2 * end >= len(self.events):
            del self.events[:end], self.footprints[:end]
            self.dropped += end
            self.first, self.indexed = 0, max(self.indexed - end, 0)

    def _search(self, footprint: Footprint, start: int, end: int) -> list[Repeats]:
        buffers = {access.buffer for access in footprint.outline}
        found: dict[object, Repeats] = {}
        self.searched += end - start
        for position, other in enumerate(self.footprints[start:end], start):
            for access in other.outline:
                if access.buffer in buffers:
                    event = self.events[position]
                    if (pattern := pattern_of(event, other)) not in found:
                        found[pattern] = Repeats(other)
                    found[pattern].events.append(event)
                    self.searched += _COST_OF_A_MATCH
                    break
        return list(found.values())

    def _complete_index(self) -> RepeatIndex:
        self.index = self.index or RepeatIndex()
        for position in range(max(self.indexed, self.first), len(self.events)):
            self.index.add(self.events[position], self.footprints[position])
        self.indexed = len(self.events)
        return self.index


class PendingWork:
    def __init__(self, host: Clock) -> None:
        self._host = host
        self.queues: dict[Queue, PendingOperations] = {}
        """Only those that have work pending."""
        self._uses: LastUses = {}
        self._sweep_at = _SWEEP_INTERVAL

    def __iter__(self) -> Iterator[tuple[Queue, Event]]:
        for queue, pending in self.queues.items():
            yield from ((queue, event) for event in pending.events[pending.first :])

    def add(
        self, queue: Queue, event: Event, footprint: Footprint, clock: Clock
    ) -> UnorderedQueues:
        """Takes a new operation. `clock` is its queue's, and includes it."""
        pending = self.queues.get(queue)
        if pending is None:
            pending = self.queues[queue] = PendingOperations()
        pending.events.append(event)
        pending.footprints.append(footprint)
        number, uses, horizon = event.id, self._uses, pending.horizon
        recent = []
        for access in footprint.outline:
            buffer = access.buffer
            if uses.get(buffer, 0) > horizon:
                recent.append(access)
            uses[buffer] = number
            if access.mode is _READ:
                pending.reads[buffer] = number
            else:
                pending.writes[buffer] = number
        if not recent or len(self.queues) == 1:
            return _NONE
        pending.horizon = min(map(clock.get, self.queues, repeat(0)))
        return self.unordered_queues(recent, clock)

    def unordered_queues(self, accesses: Iterable[Access], clock: Clock) -> UnorderedQueues:
        """`clock` is that of whoever makes the accesses."""
        found: UnorderedQueues = {}
        for access in accesses:
            buffer, writes = access.buffer, access.mode is not _READ
            for queue, pending in self.queues.items() if buffer in self._uses else ():
                last = pending.writes.get(buffer, 0)
                if writes and (read := pending.reads.get(buffer, 0)) > last:
                    last = read
                if last > clock.get(queue, 0) and last > self._host.get(queue, 0):
                    found[queue] = max(last, found.get(queue, 0))
        return found

    def near(
        self, queue: Queue, footprint: Footprint, after: EventId, last: EventId
    ) -> list[Repeats]:
        """At least the queue's operations between those two that conflict with the footprint."""
        return self.queues[queue].near(footprint, after, last)

    def retire(self, queues: Iterable[Queue]) -> None:
        """Drops what the host has waited for, given the queues in which its clock has advanced."""
        for queue in queues:
            pending, newest = self.queues[queue], self._host[queue]
            if pending.events[-1].id <= newest:
                del self.queues[queue]
            else:
                pending.retire_through(newest)
        if len(self._uses) > self._sweep_at:
            self._forget_idle_buffers()

    def describe(self, state: State) -> None:
        for queue, pending in self.queues.items():
            state.add(queue, map(EVENT_ID, pending.events[pending.first :]))

    def _forget_idle_buffers(self) -> None:
        for pending in self.queues.values():
            oldest = pending.events[pending.first].id
            pending.reads = {one: last for one, last in pending.reads.items() if last >= oldest}
            pending.writes = {one: last for one, last in pending.writes.items() if last >= oldest}
        in_use = (buffer for one in self.queues.values() for buffer in (*one.reads, *one.writes))
        self._uses = {buffer: self._uses[buffer] for buffer in in_use}
        self._sweep_at = 2 * len(self._uses) + _SWEEP_INTERVAL
