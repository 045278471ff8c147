"""The order of one process's operations, and the conflicts that it leaves."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import groupby
from typing import NamedTuple

from ...tracer.trace.events import Event, EventId, Footprint, Queue
from .clocks import Clock, Edge, Mark, join
from .overlaps import Overlap, find_overlaps, narrow_to_rows
from .pending import PendingWork, Suspects, representatives
from .repeats import Pattern, Repeats

COMPARED_SINGLY = 16
"""Up to so many repeats have their rows compared one by one. More get an index."""
_SWEEP_INTERVAL = 16
_new = tuple.__new__  # Several times faster than a named tuple's own constructor.


class Conflicts(NamedTuple):
    """One operation against the pending repeats of another that are not ordered before it."""

    pattern: Pattern
    repeats: list[Event]
    positions: range
    """Which of `repeats` conflict."""
    later: Event
    later_actor: Queue | None
    """None for the host."""
    later_footprint: Footprint
    overlaps: tuple[Overlap, ...]
    newest_ordered: EventId
    """The newest operation of the earlier queue that does precede `later`; 0 if none."""
    variant: Hashable = ()
    """Tells apart conflicts of the same two footprints that the picked rows make different."""

    @property
    def earlier(self) -> Event:
        """The last of the earlier operations."""
        return self.repeats[self.positions[-1]]


class Observer:
    """Is told what the detector concludes, in the order of the events. Override what you need."""

    follows_order = True
    """False spares the detector the telling of operations and edges."""

    def conflicts(self, conflicts: Conflicts) -> None:
        pass

    def operation(self, event: Event, actor: Queue | None, footprint: Footprint) -> None:
        """An event can give two: the host's part of it, and a queue's."""

    def edge(self, edge: Edge) -> None:
        """Only edges that order something new are told."""

    def end_process(self) -> None:
        pass


class Order:
    """The host is a single timeline, and whatever it has waited for precedes all that it does or
    submits afterwards. So a queue's own clock holds only what the queue adds to the host's.
    """

    def __init__(self, observer: Observer) -> None:
        self._host: Clock = {}
        self.pending = PendingWork(self._host)
        self._observer = observer
        self._tells_order = observer.follows_order
        self._clocks: dict[Queue, Clock] = defaultdict(dict)
        self._closed: list[Queue] = []
        self._sweep_at = _SWEEP_INTERVAL

    def queues(self) -> list[Queue]:
        return list(self._clocks)

    def mark(self, queue: Queue, event: Event) -> Mark:
        return _new(Mark, (queue, event, dict(self._clocks.get(queue, ()))))

    def is_done(self, clock: Clock) -> bool:
        """Whether the host has waited for all of it."""
        return not any(self.pending.has_up_to(queue, newest) for queue, newest in clock.items())

    def host_waits(self, mark: Mark, cause: Event, rule: str = "") -> None:
        if join(self._host, mark.clock):
            self.pending.retire()
            if self._tells_order:
                self._observer.edge(Edge(mark, None, cause, rule))

    def queue_waits(self, queue: Queue, mark: Mark, cause: Event, rule: str = "") -> None:
        if join(self._clocks[queue], mark.clock) and self._tells_order:
            self._observer.edge(Edge(mark, queue, cause, rule))

    def drain(self, queue: Queue, cause: Event, rule: str) -> None:
        """The host waits for all that the queue has been given."""
        self.host_waits(self.mark(queue, cause), cause, rule)

    def follow(self, queue: Queue, leader: Queue, cause: Event, rule: str) -> None:
        """A queue waits for all that another has been given."""
        if queue is not leader:
            self.queue_waits(queue, self.mark(leader, cause), cause, rule)

    def run_on_host(self, event: Event, footprint: Footprint) -> None:
        if self._tells_order:
            self._observer.operation(event, None, footprint)
        if self.pending.lines:
            suspects = self.pending.suspects(representatives(footprint), self._host)
            self._check(event, None, footprint, suspects)

    def submit(self, event: Event, queue: Queue, footprint: Footprint) -> None:
        if self._tells_order:
            self._observer.operation(event, queue, footprint)
        clock = self._clocks[queue]
        clock[queue] = event.id
        if suspects := self.pending.add(queue, event, footprint, clock):
            self._check(event, queue, footprint, suspects)

    def close(self, queue: Queue) -> list[Queue]:
        """The queue gets no more work. Returns the closed queues that are forgotten with this."""
        self._closed.append(queue)
        if len(self._closed) < self._sweep_at:
            return []
        done = dict.fromkeys(one for one in self._closed if self.is_done(self._clocks[one]))
        self._closed = [one for one in self._closed if one not in done]
        self._sweep_at = 2 * len(self._closed) + _SWEEP_INTERVAL
        for one in done:
            del self._clocks[one]
        for clock in (self._host, *self._clocks.values()):
            for gone in clock.keys() - self._clocks.keys():
                del clock[gone]
        return list(done)

    def _check(
        self, event: Event, actor: Queue | None, footprint: Footprint, suspects: Suspects
    ) -> None:
        own = self._clocks[actor] if actor else self._host
        for queue, last in suspects.items():
            newest = max(self._host.get(queue, 0), own.get(queue, 0))
            for repeats in self.pending.near(queue, footprint, newest, last):
                pattern, events = repeats.pattern, repeats.events
                positions = range(repeats.first_after(newest), len(events))
                # The parts of one graph, on its several streams, do not conflict with each other.
                if actor and event.related and pattern.footprint.accesses == footprint.accesses:
                    positions = range(positions.start, repeats.first_after(event.related - 1))
                if positions and (overlaps := find_overlaps(pattern.footprint, footprint)):
                    found = Conflicts(
                        pattern, events, positions, event, actor, footprint, overlaps, newest
                    )
                    for conflicts in _by_picked_rows(found, repeats):
                        self._observer.conflicts(conflicts)


def _by_picked_rows(found: Conflicts, repeats: Repeats) -> Iterator[Conflicts]:
    """Repeats of one footprint can each pick other rows of its tables."""
    picks_rows = found.pattern.footprint.picks_rows or found.later_footprint.picks_rows
    if not (picks_rows and any(overlap.depends_on_rows for overlap in found.overlaps)):
        yield found
        return
    for alike in _stretches(found, repeats):
        rows = found.repeats[alike.start].rows
        if overlaps := narrow_to_rows(found.overlaps, rows, found.later.rows):
            yield found._replace(
                positions=alike,
                overlaps=overlaps,
                variant=frozenset(
                    (one.kind, one.earlier.tensor, one.later.tensor, one.is_certain)
                    for one in overlaps
                ),
            )


def _stretches(found: Conflicts, repeats: Repeats) -> list[range]:
    if len(found.positions) > COMPARED_SINGLY:
        return repeats.picks.divide(found.positions, found.overlaps, found.later)
    runs = groupby(found.positions, lambda position: found.repeats[position].rows)
    return [range(run[0], run[-1] + 1) for run in (list(alike) for _, alike in runs)]
