"""The operations that the host has not waited for. Only these can conflict."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from ..tracer.events import Buffer, Event, EventId, Footprint, Operation, Queue, StackId
from .clocks import Clock
from .overlaps import by_buffer


class Pattern(NamedTuple):
    """What repeated operations share."""

    queue: Queue
    footprint: Footprint
    operation: Operation
    stack: StackId | None


class Repeats:
    """The pending operations of one pattern, oldest first.

    They are compared once and counted, so a program that never waits stays cheap to analyse.
    """

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.events: list[Event] = []
        self._retired = 0

    def first_after(self, newest_ordered: EventId) -> int:
        return bisect_right(self.events, newest_ordered, self._retired, key=attrgetter("id"))

    def retire_oldest(self) -> bool:
        """Returns whether none is left."""
        self._retired += 1
        if 2 * self._retired >= len(self.events):
            self.events = self.events[self._retired :]
            self._retired = 0
        return not self.events


class PendingWork:
    def __init__(self) -> None:
        self._queues: dict[Queue, deque[tuple[Event, Repeats]]] = {}
        self._patterns: dict[Pattern, Repeats] = {}
        self._users: dict[Buffer, dict[Queue, dict[Repeats, None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._queues)

    def is_on(self, queue: Queue) -> bool:
        return queue in self._queues

    def __iter__(self) -> Iterator[tuple[Queue, Event]]:
        for queue, operations in self._queues.items():
            yield from ((queue, event) for event, _ in operations)

    def add(self, queue: Queue, event: Event, footprint: Footprint) -> None:
        pattern = Pattern(queue, footprint, event.operation, event.stack)
        repeats = self._patterns.get(pattern)
        if repeats is None:
            repeats = self._patterns[pattern] = Repeats(pattern)
            for buffer in by_buffer(footprint):
                self._users.setdefault(buffer, defaultdict(dict))[queue][repeats] = None
        repeats.events.append(event)
        self._queues.setdefault(queue, deque()).append((event, repeats))

    def sharing_a_buffer(self, footprint: Footprint, actor: Queue | None) -> dict[Repeats, None]:
        """An ordered set, without the actor's own work: a queue orders that by itself."""
        found: dict[Repeats, None] = {}
        for buffer in by_buffer(footprint):
            for queue, users in self._users.get(buffer, {}).items():
                if queue is not actor:
                    found.update(users)
        return found

    def retire(self, clock: Clock) -> None:
        for queue, operations in list(self._queues.items()):
            newest = clock.get(queue, 0)
            while operations and operations[0][0].id <= newest:
                repeats = operations.popleft()[1]
                if repeats.retire_oldest():
                    self._forget(repeats)
            if not operations:
                del self._queues[queue]

    def _forget(self, repeats: Repeats) -> None:
        queue, footprint, _, _ = repeats.pattern
        del self._patterns[repeats.pattern]
        for buffer in by_buffer(footprint):
            users = self._users[buffer]
            del users[queue][repeats]
            if not users[queue]:
                del users[queue]
            if not users:
                del self._users[buffer]
