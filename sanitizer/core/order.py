"""Happens-before for one process, built from five primitives.

    access(actor, ...)    an operation touches a footprint
    alloc(actor, ...)     a buffer comes into being
    free(actor, ...)      a buffer ends
    release(actor, ...)   gives a token for all that the actor has done so far
    acquire(actor, ...)   puts all that the actor does from now on after a token

Order is kept as vector clocks. Whatever the host has done or acquired precedes all that any actor
does afterwards. So the host's own accesses are never pending, and a queue's clock holds only what
the queue adds to the host's.
"""

from collections import defaultdict
from collections.abc import KeysView
from typing import NamedTuple

from ...tracer.hot_loops import new_tuple
from ...tracer.trace.events import NO_ACCESSES, Buffer, Event, EventId, Footprint, Queue
from .conflict import Conflict, ConflictSide
from .pending import Clock, PendingWork
from .ranges.overlaps import Overlap, compare
from .repeats import Repeats
from .state import Comparisons, State

Actor = Queue | None
HOST = None

_SWEEP_INTERVAL = 16


class Token(NamedTuple):
    """A place in a queue that can be waited for: all that it was given up to an event."""

    queue: Queue
    event: Event
    clock: Clock

    def describe(self, state: State, owner: object) -> None:
        state.add(owner, [self.event.id])
        state.add_clock(self.queue, self.clock)


class Edge(NamedTuple):
    """An acquire: all that precedes `token` also precedes what `waiter` does from `cause` on."""

    token: Token
    waiter: Actor
    cause: Event
    rule: str
    """The name of the rule, when the call is not simply a wait."""


class Observer:
    """Is told what the core concludes, in the order of the events. Override what you need."""

    follows_order = True
    """Whether it wants operations and edges, as well as conflicts."""

    def conflict(self, conflict: Conflict) -> None:
        pass

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        """An access. An event can give two: the host's part of it, and a queue's."""

    def edge(self, edge: Edge) -> None:
        """An acquire that advances its actor's clock."""

    def end_process(self) -> None:
        """Nothing more will be known of the work that is pending."""


class Order:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._tells_order = observer.follows_order
        self._host: Clock = {}
        self._clocks: dict[Queue, Clock] = {}
        self._last_acquires: dict[Queue, EventId] = {}
        self._sweep_at = _SWEEP_INTERVAL
        self._recycled: dict[Buffer, dict[tuple[int, int], Event]] = defaultdict(dict)
        """The last free of each range, while work from before it may be pending."""
        self.pending = PendingWork(self._host)
        self.busy: KeysView[Queue] = self._clocks.keys()
        """At least the queues that have work pending, or that wait for some."""
        self.comparisons: Comparisons | None = None
        """Is filled in while it is set."""

    def access(self, actor: Actor, event: Event, footprint: Footprint) -> None:
        if self._tells_order:
            self._observer.operation(event, actor, footprint)
        if actor is not HOST:
            clock = self._clocks.get(actor) or self._clocks.setdefault(actor, {})
            candidates = self.pending.add(actor, event, footprint, clock)
        elif self._clocks:
            clock = self._host
            candidates = self.pending.near_host(footprint)
        else:
            return
        if self.comparisons:
            self._note_comparisons(self.comparisons, event, footprint, clock)
        if candidates:
            later = new_tuple(ConflictSide, (event, actor, ()))
            for queue, newest_ordered, repeats in candidates:
                self._compare(repeats, queue, newest_ordered, later, footprint)

    def alloc(self, actor: Actor, event: Event) -> None:
        """On a queue it is a write, which every use must follow. The host's precedes them all."""
        if actor is not HOST:
            self.access(actor, event, event.footprint or NO_ACCESSES)

    def free(self, actor: Actor, event: Event) -> None:
        """An access that conflicts with reads and writes alike."""
        self.access(actor, event, event.footprint or NO_ACCESSES)

    def recycle(self, event: Event) -> None:
        """A free within a buffer. It conflicts with nothing, but explains conflicts across it."""
        for access in (event.footprint or NO_ACCESSES).accesses if self._clocks else ():
            self._recycled[access.buffer][access.offset, access.end] = event
            if self.comparisons:
                self.comparisons.buffers.add(access.buffer)

    def release(self, actor: Queue, cause: Event) -> Token:
        clock = self._clocks.get(actor)
        return new_tuple(Token, (actor, cause, clock.copy() if clock else {}))

    def acquire(self, actor: Actor, token: Token, cause: Event, rule: str = "") -> None:
        if actor is HOST:
            advanced = self._advance_host(token)
        elif advanced := self._advance_queue(actor, token.clock):
            self._last_acquires[actor] = cause.id
        if advanced and self._tells_order:
            self._observer.edge(Edge(token, actor, cause, rule))

    def wait(self, actor: Actor, queue: Queue, cause: Event, rule: str) -> None:
        """A release and its acquire at once: the actor follows all that the queue was given."""
        if queue in self._clocks and queue is not actor:
            self.acquire(actor, self.release(queue, cause), cause, rule)

    def is_done(self, token: Token) -> bool:
        """Whether the host has waited for all that precedes the token."""
        return all(newest <= self.done(queue) for queue, newest in token.clock.items())

    def done(self, queue: Queue) -> EventId:
        """The queue's newest operation that the host has waited for."""
        return self._host.get(queue, 0)

    def describe(self, state: State) -> None:
        state.add_clock(self._sweep_at, self._host)
        state.add_clock("acquires", self._last_acquires)
        for queue, clock in self._clocks.items():
            state.add_clock(queue, clock)
        for buffer, frees in self._recycled.items():
            state.add((buffer, *frees), (free.id for free in frees.values()))
        self.pending.describe(state)

    def _note_comparisons(
        self, comparisons: Comparisons, event: Event, footprint: Footprint, clock: Clock
    ) -> None:
        comparisons.buffers.update(self.pending.contested_buffers(footprint, clock))
        if event.related and event.queue:  # All its bytes tell whether it is part of another.
            comparisons.buffers.update(access.buffer for access in footprint.outline)

    def _advance_host(self, token: Token) -> bool:
        advanced = join(self._host, token.clock)
        self.pending.retire(advanced)
        if not self.pending.queues:
            self._clocks.clear()
            self._recycled.clear()
        elif len(self._host) >= self._sweep_at:
            self._forget_what_is_done()
        elif self._clocks.get(token.queue) == token.clock:
            del self._clocks[token.queue]
        return bool(advanced)

    def _advance_queue(self, queue: Queue, other: Clock) -> bool:
        clock = self._clocks.get(queue) or {}
        own = clock.get(queue, 0)
        # A token that follows the queue's last change holds its whole clock. Copying that is many
        # times faster than joining it, which matters when work is chained across many queues.
        if not clock or other.get(queue, 0) >= own > self._last_acquires.get(queue, 0):
            if advanced := bool(other) and other != clock:
                self._clocks[queue] = other.copy()
            return advanced
        advanced = False
        for one, newest in other.items():
            if newest > clock.get(one, 0):
                clock[one], advanced = newest, True
        return advanced

    def _forget_what_is_done(self) -> None:
        """Keeps clocks short in a program that makes ever new queues and is never idle."""
        host = self._host
        for queue, clock in list(self._clocks.items()):
            if left := {one: newest for one, newest in clock.items() if newest > host.get(one, 0)}:
                self._clocks[queue] = left
            else:
                del self._clocks[queue]
        self._sweep_at = len(host) + max(len(self._clocks), _SWEEP_INTERVAL)

    def _compare(
        self,
        repeats: Repeats,
        queue: Queue,
        newest_ordered: EventId,
        later: ConflictSide,
        footprint: Footprint,
    ) -> None:
        """Reports the conflicts between an operation and a queue's pending repeats of another."""
        events, first_part = repeats.events, later.event.related
        start, stop = repeats.first_after(newest_ordered), len(events)
        # The parts of one operation, on its several queues, do not conflict with each other.
        if later.queue and first_part and repeats.footprint.accesses == footprint.accesses:
            stop = repeats.first_after(first_part - 1)
        if start >= stop:
            return
        overlaps, depend_on_rows = compare(repeats.footprint, footprint)
        if not overlaps:
            return
        positions = range(start, stop)
        stretches = [(positions, overlaps)]
        if depend_on_rows:
            stretches = list(repeats.narrow(positions, overlaps, later.event))
            if self.comparisons:
                self.comparisons.rows = True
        for alike, shared in stretches:
            earlier = new_tuple(ConflictSide, (events[alike.stop - 1], queue, ()))
            conflict = Conflict(earlier, later, shared, newest_ordered, len(alike), events, alike)
            if self._recycled:
                conflict.freed = self._free_after(earlier.event, shared[0])
            self._observer.conflict(conflict)

    def _free_after(self, event: Event, overlap: Overlap) -> ConflictSide | None:
        for (start, end), free in self._recycled[overlap.earlier.buffer].items():
            if free.id > event.id and start < overlap.end and overlap.start < end:
                return ConflictSide(free, HOST)
        return None


def join(clock: Clock, other: Clock) -> list[Queue]:
    """Advances `clock` to `other`. Returns the queues whose entries changed."""
    advanced = []
    for queue, newest in other.items():
        if newest > clock.get(queue, 0):
            clock[queue] = newest
            advanced.append(queue)
    return advanced
