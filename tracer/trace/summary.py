"""What an analysis has concluded. A trimmed trace holds it in place of the dropped events."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .events import Access, Event, EventId, Queue

if TYPE_CHECKING:
    from .reader import Trace


@dataclass
class KeptConflicts:
    """Conflicts that no gate can tell apart. The events and accesses are those of the first."""

    earlier: Event
    queue: Queue
    later: Event
    later_queue: Queue | None
    pairs: tuple[tuple[Access, Access], ...]
    newest_ordered: EventId
    count: int = 0


class PendingOperation(NamedTuple):
    queue: Queue
    event: Event
    host_waiting: bool


class Wait(NamedTuple):
    event: Event
    queues: tuple[Queue, ...]


class Depth(NamedTuple):
    """The most graphs that were ever pending on a queue, and the launch that made it so."""

    graphs: int = 0
    event: EventId = 0


@dataclass
class Summary:
    last_event: EventId = 0
    events: int = 0
    graph_launches: int = 0
    queued_operations: int = 0
    layers: list[str] = field(default_factory=list)
    queues: dict[Queue, Depth] = field(default_factory=dict)
    """Those that were given work."""
    conflicts: list[KeptConflicts] = field(default_factory=list)
    """New ones are only ever appended."""
    pending: list[PendingOperation] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    """Those that have not returned."""
    last_events: dict[int, Event] = field(default_factory=dict)
    """By process."""

    def unfinished(self) -> list[EventId]:
        return [one.event.id for one in self.pending] + [one.event.id for one in self.waits]


class Analyst(Protocol):
    """Follows a trace that is being written, from where its summary ends."""

    @property
    def kinds_of_conflict(self) -> int:
        """The length of the summary's `conflicts`."""

    @property
    def is_whole(self) -> bool:
        """False if it has resumed with work pending that is older than the kept events."""

    def catch_up(self) -> None: ...

    def summary(self) -> Summary: ...


class AnalystFactory(Protocol):
    def __call__(self, trace: "Trace", /) -> Analyst: ...
