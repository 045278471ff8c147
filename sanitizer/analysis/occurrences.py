"""When each conflict happens, counted so that another run of the program can find the moment."""

from collections import defaultdict
from typing import NamedTuple

from ...tracer.trace.events import QUEUED_WORK, Event, EventId, Operation, StackId
from ...tracer.trace.reader import Trace
from ..core.conflict import Conflict
from ..core.order import Observer
from ..core.ranges.overlaps import Kind

_CallSites = tuple[Kind, Operation, StackId | None, Operation, StackId | None]


class Position(NamedTuple):
    process: int
    calls: int
    """How many calls the process had made, up to and with this event."""
    submissions: int


class RacingPair(NamedTuple):
    earlier: Position
    later: Position
    """The first operation that conflicts with it."""


class Occurrences(Observer):
    """Give it to `analyse`, and then let it read the same trace."""

    def __init__(self) -> None:
        self._pairs: dict[_CallSites, dict[EventId, EventId]] = defaultdict(dict)
        self._positions: dict[EventId, Position] = {}
        self.calls: dict[int, list[Operation]] = defaultdict(list)
        """By process. Two runs that agree in these batched their work alike."""

    def conflict(self, conflict: Conflict) -> None:
        later = conflict.later.event
        for kind in {overlap.kind for overlap in conflict.overlaps}:
            pairs = self._pairs[_call_sites(kind, conflict.earlier.event, later)]
            for position in reversed(conflict.positions):
                earlier = conflict.repeats[position].id
                if earlier in pairs:
                    break
                pairs[earlier] = later.id

    def read(self, trace: Trace) -> None:
        wanted = {one for pairs in self._pairs.values() for pair in pairs.items() for one in pair}
        submissions: dict[int, int] = defaultdict(int)
        for event in trace.events():
            process = event.process
            if event.operation is not Operation.HOST_STORE:
                self.calls[process].append(event.operation)
            submissions[process] += bool(event.queue) and event.operation in QUEUED_WORK
            if event.id in wanted:
                self._positions[event.id] = Position(
                    process, len(self.calls[process]), submissions[process]
                )

    def calls_in_order(self) -> list[list[Operation]]:
        return [self.calls[process] for process in sorted(self.calls)]

    def of(self, kind: Kind, conflicts: list[Conflict]) -> list[RacingPair]:
        """In order, one for each earlier operation, from the first process that has any."""
        firsts: dict[EventId, EventId] = {}
        for key in {
            _call_sites(kind, conflict.earlier.event, conflict.later.event)
            for conflict in conflicts
        }:
            for earlier, later in self._pairs[key].items():
                firsts[earlier] = min(later, firsts.get(earlier, later))
        found = sorted(
            RacingPair(self._positions[earlier], self._positions[later])
            for earlier, later in firsts.items()
        )
        return [one for one in found if one.earlier.process == found[0].earlier.process]


def _call_sites(kind: Kind, earlier: Event, later: Event) -> _CallSites:
    return kind, earlier.operation, earlier.stack, later.operation, later.stack
