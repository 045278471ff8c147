"""What the core reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...tracer.trace.events import Event, EventId, Queue, Stack
from .ranges.overlaps import Overlap


class ConflictSide(NamedTuple):
    """One of the two operations of a conflict."""

    event: Event
    queue: Queue | None
    """None for the host."""
    stack: Stack = ()

    @property
    def actor(self) -> str:
        return self.queue.name if self.queue else "host"


@dataclass(slots=True, eq=False)
class Conflict:
    """Two operations that share bytes and that nothing orders, with others that are like them.

    The core leaves out the stacks and how sure the rules are: findings/identity.py fills them in.
    """

    earlier: ConflictSide
    later: ConflictSide
    overlaps: tuple[Overlap, ...]
    newest_ordered: EventId
    """The newest operation of the earlier queue that does precede the later one; 0 if none."""
    count: int
    """How many pairs of operations it stands for."""
    repeats: Sequence[Event] = ()
    positions: range = range(0)
    """Which of `repeats` conflict with the later operation. The earlier side is the last."""
    freed: ConflictSide | None = None
    """The free between the two, if an allocator has given the earlier one's bytes to the later."""
    rules_are_verified: bool = True
    undocumented: tuple[str, ...] = ()
    """The behaviour that it rests on and that no vendor promises."""
