"""What it takes to tell that one more step of a loop would conclude the same as the last.

The core and the rules only ever compare events' ids. So if a step leaves them as it found them,
but with the newer ids one step further on, then so will every step that is like it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ...tracer.trace.events import Buffer, EventId, Queue


class State:
    """All that can change what is concluded from later events. Caches and indexes are left out."""

    def __init__(self) -> None:
        self._values: list[object] = []
        self._events: list[EventId] = []

    def __len__(self) -> int:
        return len(self._values) + len(self._events)

    def add(self, value: object, events: Iterable[EventId] = ()) -> None:
        """Takes something that does not change, and the events that it refers to."""
        self._events += events
        self._values += value, len(self._events)

    def add_clock(self, owner: object, clock: Mapping[Queue, EventId]) -> None:
        self.add((owner, *clock), clock.values())

    def moves_to(self, later: "State", distance: int, oldest: EventId) -> EventId | None:
        """The id from which on all have moved by that distance, while the older ones have stayed.

        It is at most `oldest`. None if the later state differs in any other way.
        """
        if self._values != later._values:
            return None
        pairs = list(zip(self._events, later._events, strict=True))
        oldest = min([oldest, *(before for before, after in pairs if before != after)])
        fits = all(after - before == distance * (before >= oldest) for before, after in pairs)
        return oldest if fits else None


@dataclass
class Comparisons:
    """Where some accesses' bytes were compared. Elsewhere, any other bytes give the same result."""

    buffers: set[Buffer] = field(default_factory=set)
    rows: bool = False
    """Whether the rows that an operation picks were among them."""
