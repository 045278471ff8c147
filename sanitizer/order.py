"""The order of one process's operations, and the conflicts that it leaves."""

from collections.abc import Hashable, Iterator
from itertools import groupby
from typing import NamedTuple

from ..tracer.events import Event, EventId, Footprint, Queue
from .clocks import Clock, Edge, Mark, join
from .overlaps import Overlap, find_overlaps, narrow_to_rows
from .pending import Pattern, PendingWork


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
        self.pending = PendingWork()
        self._observer = observer
        self._host: Clock = {}
        self._clocks: dict[Queue, Clock] = {}

    def queues(self) -> list[Queue]:
        return list(self._clocks)

    def mark(self, queue: Queue, event: Event) -> Mark:
        return Mark(queue, event, dict(self._clocks.get(queue, ())))

    def host_waits(self, mark: Mark, cause: Event, rule: str = "") -> None:
        if join(self._host, mark.clock):
            self.pending.retire(mark.clock)
            self._observer.edge(Edge(mark, None, cause, rule))

    def queue_waits(self, queue: Queue, mark: Mark, cause: Event, rule: str = "") -> None:
        if join(self._clocks.setdefault(queue, {}), mark.clock):
            self._observer.edge(Edge(mark, queue, cause, rule))

    def drain(self, queue: Queue, cause: Event, rule: str) -> None:
        """The host waits for all that the queue has been given."""
        self.host_waits(self.mark(queue, cause), cause, rule)

    def follow(self, queue: Queue, leader: Queue, cause: Event, rule: str) -> None:
        """A queue waits for all that another has been given."""
        if queue is not leader:
            self.queue_waits(queue, self.mark(leader, cause), cause, rule)

    def run_on_host(self, event: Event, footprint: Footprint) -> None:
        self._check(event, None, footprint)

    def submit(self, event: Event, queue: Queue, footprint: Footprint) -> None:
        self._check(event, queue, footprint)
        self.pending.add(queue, event, footprint)
        self._clocks.setdefault(queue, {})[queue] = event.id

    def _check(self, event: Event, actor: Queue | None, footprint: Footprint) -> None:
        self._observer.operation(event, actor, footprint)
        if not self.pending:
            return
        own = self._clocks.get(actor, {}) if actor else {}
        for repeats in self.pending.sharing_a_buffer(footprint, actor):
            pattern, events = repeats.pattern, repeats.events
            newest = max(self._host.get(pattern.queue, 0), own.get(pattern.queue, 0))
            if events[-1].id <= newest:
                continue
            positions = range(repeats.first_after(newest), len(events))
            # The parts of one graph, on its several streams, do not conflict with each other.
            if actor and event.related and pattern.footprint is footprint:
                positions = range(positions.start, repeats.first_after(event.related - 1))
            if positions and (overlaps := find_overlaps(pattern.footprint, footprint)):
                found = Conflicts(
                    pattern, events, positions, event, actor, footprint, overlaps, newest
                )
                for conflicts in _by_picked_rows(found):
                    self._observer.conflicts(conflicts)


def _by_picked_rows(found: Conflicts) -> Iterator[Conflicts]:
    """Repeats of one footprint can each pick other rows of its tables."""
    if not any(overlap.depends_on_rows for overlap in found.overlaps):
        yield found
        return
    for rows, alike in groupby(found.positions, lambda position: found.repeats[position].rows):
        if overlaps := narrow_to_rows(found.overlaps, rows, found.later.rows):
            positions = list(alike)
            yield found._replace(
                positions=range(positions[0], positions[-1] + 1),
                overlaps=overlaps,
                variant=frozenset(
                    (one.kind, one.earlier.tensor, one.later.tensor, one.is_certain)
                    for one in overlaps
                ),
            )
