"""The operations that the host has not waited for. Only these can conflict.

Most operations conflict with nothing, and must be cheap. So each is sifted in three steps:

1. Were its buffers used after the horizon, the event up to which all work is ordered before it?
2. If each was used only once since then, or only by its own queue, does one such use conflict?
3. Otherwise, which of each queue's unordered operations are near its bytes?
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from ...tracer.trace.events import Access, Buffer, Event, EventId, Footprint, Mode, Queue
from .repeats import RepeatIndex, Repeats, pattern_of
from .state import State

Clock = dict[Queue, EventId]
"""For each queue, its newest operation that is ordered before the clock's owner."""
Candidates = list[tuple[Queue, EventId, Repeats]]
"""What may conflict with a new operation: a queue, the newest of its operations that is ordered
before that one, and some repeats on it."""
LastUses = dict[Buffer, EventId]

SEARCH_ALLOWANCE = 8
"""A queue is searched one by one up to so many steps for each of its operations. Beyond a quarter
of that it keeps its last uses, and beyond all of it an index. Each costs more to keep than a few
searches and much less than many."""
_HEAD_START = 64
_COST_OF_A_MATCH = 8
_SWEEP_INTERVAL = 4096
_READ = Mode.READ
_BUFFER_OF = attrgetter("buffer")
_NONE: Candidates = []


class _BufferUse:
    """A buffer's newest uses. All those after `earlier` are on one queue, and end with `last`."""

    __slots__ = ("earlier", "last", "mode", "queue")
    earlier: EventId
    queue: Queue
    mode: Mode | None
    """None if there are several."""

    def __init__(self) -> None:
        self.last: EventId = 0


class PendingOperations:
    """One queue's operations, oldest first. Those ahead of `first` are retired."""

    def __init__(self, horizon: EventId) -> None:
        self.horizon = horizon
        """All pending work up to it is ordered before the queue's next operation."""
        self.ids: list[EventId] = []
        self.events: list[Event] = []
        self.footprints: list[Footprint] = []
        self.first = self.dropped = self.searched = 0
        self.reads: LastUses = {}
        self.writes: LastUses = {}
        self.index: RepeatIndex | None = None
        self.noted = self.indexed = 0
        """Where the operations begin that the last uses and the index do not have yet."""

    def only(self, event: EventId) -> Repeats:
        """That one operation."""
        position = bisect_left(self.ids, event)
        return Repeats(self.footprints[position], [self.events[position]])

    def near(self, footprint: Footprint, after: EventId, last: EventId) -> list[Repeats]:
        """At least the operations between those two that conflict with the footprint."""
        allowance = SEARCH_ALLOWANCE * (self.dropped + len(self.ids) + _HEAD_START)
        if self.noted or 4 * self.searched >= allowance:
            last = self.last_conflicting(footprint.outline)
            if last <= after:
                return []
        start = bisect_right(self.ids, after, self.first)
        end = bisect_right(self.ids, last, start)
        if start == end:
            return []
        if self.searched + end - start <= allowance:
            found = self._search(footprint, start, end)
        else:
            found = list(self._complete_index().near(footprint, after))
        if len(found) > 1:
            found.sort(key=lambda repeats: repeats.events[-1].id)
        return found

    def last_conflicting(self, accesses: Iterable[Access]) -> EventId:
        """The last operation that uses one of their buffers in a conflicting mode."""
        while self.noted < len(self.ids):
            for access in self.footprints[self.noted].outline:
                uses = self.reads if access.mode is _READ else self.writes
                uses[access.buffer] = self.ids[self.noted]
            self.noted += 1
        last = 0
        for access in accesses:
            if (use := self.writes.get(access.buffer, 0)) > last:
                last = use
            if access.mode is not _READ and (use := self.reads.get(access.buffer, 0)) > last:
                last = use
        return last

    def retire_through(self, newest: EventId) -> None:
        end = bisect_right(self.ids, newest, self.first)
        if self.index:
            for position in range(self.first, min(end, self.indexed)):
                self.index.retire(self.events[position], self.footprints[position])
        self.first = end
        if 2 * end >= len(self.ids):
            del self.ids[:end], self.events[:end], self.footprints[:end]
            self.dropped += end
            self.first = 0
            self.noted, self.indexed = max(self.noted - end, 0), max(self.indexed - end, 0)

    def _search(self, footprint: Footprint, start: int, end: int) -> list[Repeats]:
        buffers = set(map(_BUFFER_OF, footprint.outline))
        found: dict[object, Repeats] = {}
        self.searched += end - start
        for position in range(start, end):
            other = self.footprints[position]
            for access in other.outline:
                if access.buffer in buffers:
                    event = self.events[position]
                    if (pattern := pattern_of(event, other)) not in found:
                        found[pattern] = Repeats(other, [])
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
        self._uses: dict[Buffer, _BufferUse] = defaultdict(_BufferUse)
        self._sweep_at = _SWEEP_INTERVAL

    def __iter__(self) -> Iterator[tuple[Queue, Event]]:
        for queue, pending in self.queues.items():
            yield from ((queue, event) for event in pending.events[pending.first :])

    def add(self, queue: Queue, event: Event, footprint: Footprint, clock: Clock) -> Candidates:
        """Takes a new operation. `clock` is its queue's, and gains it."""
        clock[queue] = number = event.id
        pending = self.queues.get(queue)
        if pending is None:
            pending = self.queues[queue] = PendingOperations(0 if self.queues else number)
        pending.ids.append(number)
        pending.events.append(event)
        pending.footprints.append(footprint)
        uses, horizon = self._uses, pending.horizon
        # Each use that may conflict is the rival, or else is no later than `others`.
        rival, its_queue, others = 0, queue, 0
        for access in footprint.outline:
            use = uses[access.buffer]
            if use.last > horizon:
                if use.earlier > horizon and use.earlier > others:
                    others = use.earlier
                if use.queue is queue:
                    use.last, use.mode = number, None
                    continue
                only_reads = use.mode is _READ and access.mode is _READ
                if not only_reads and use.last > clock.get(use.queue, 0):
                    if rival or use.mode is None:
                        others = max(others, rival, use.last)
                    rival, its_queue = use.last, use.queue
            use.earlier, use.last = use.last, number
            use.queue, use.mode = queue, access.mode
        if others:
            candidates, pending.horizon = self._search_queues(
                footprint, clock, number, others, rival, its_queue
            )
            return candidates
        if rival and rival > (done := self._host.get(its_queue, 0)):
            ordered = max(done, clock.get(its_queue, 0))
            return [(its_queue, ordered, self.queues[its_queue].only(rival))]
        return _NONE

    def near_host(self, footprint: Footprint) -> Candidates:
        """For an access by the host, which is never pending."""
        last = 0
        for access in footprint.outline:
            if (use := self._uses.get(access.buffer)) and use.last > last:
                last = use.last
        return self._search_queues(footprint, self._host, 0, last)[0] if last else _NONE

    def contested_buffers(self, footprint: Footprint, clock: Clock) -> Iterator[Buffer]:
        """Those that work which is not ordered before the clock uses in a conflicting mode."""
        for queue, pending in self.queues.items():
            ordered = max(clock.get(queue, 0), self._host.get(queue, 0))
            for access in footprint.outline if ordered < pending.ids[-1] else ():
                if pending.last_conflicting([access]) > ordered:
                    yield access.buffer

    def retire(self, queues: Iterable[Queue]) -> None:
        """Drops what the host has waited for, given the queues in which its clock has advanced."""
        for queue in queues:
            pending, newest = self.queues[queue], self._host[queue]
            if pending.ids[-1] <= newest:
                del self.queues[queue]
            else:
                pending.retire_through(newest)
        if len(self._uses) > self._sweep_at:
            self._forget_idle_buffers()

    def describe(self, state: State) -> None:
        for queue, pending in self.queues.items():
            state.add(queue, pending.ids[pending.first :])

    def _search_queues(
        self,
        footprint: Footprint,
        clock: Clock,
        now: EventId,
        last: EventId,
        rival: EventId = 0,
        its_queue: Queue | None = None,
    ) -> tuple[Candidates, EventId]:
        """Among the operations up to `last`, and the rival. Also gives the clock's horizon."""
        candidates, horizon = [], now
        for queue, pending in self.queues.items():
            ordered = clock.get(queue, 0)
            if ordered >= pending.ids[-1]:
                continue
            if (done := self._host.get(queue, 0)) > ordered:
                ordered = done
            if ordered < horizon:
                horizon = ordered
            if ordered < last:
                through = rival if queue is its_queue and rival > last else last
                for repeats in pending.near(footprint, ordered, through):
                    candidates.append((queue, ordered, repeats))
            elif queue is its_queue and ordered < rival:
                candidates.append((queue, ordered, pending.only(rival)))
        return candidates, horizon

    def _forget_idle_buffers(self) -> None:
        footprints = []
        for pending in self.queues.values():
            footprints += pending.footprints
            pending.reads, pending.writes, pending.noted = {}, {}, 0
        in_use = {access.buffer for footprint in set(footprints) for access in footprint.outline}
        self._uses = defaultdict(_BufferUse, {buffer: self._uses[buffer] for buffer in in_use})
        self._sweep_at = 2 * len(in_use) + len(footprints) + _SWEEP_INTERVAL
