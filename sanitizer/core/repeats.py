"""Pending operations that repeat one another, and an index of them by their bytes.

Repeats are compared once and counted, so a program that never waits stays cheap to analyse.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from ...tracer.trace.events import Buffer, Event, EventId, Footprint, Mode
from .ranges.grid import RangeGrid
from .ranges.overlaps import Overlap, narrow_to_rows
from .ranges.row_index import RowIndex

EVENT_ID = attrgetter("id")
COMPARED_SINGLY = 16
"""Up to so many repeats have their rows compared one by one. More get an index."""
_MOST_EXTENTS = 8


def pattern_of(event: Event, footprint: Footprint) -> Hashable:
    """What repeats share: the same bytes, touched by the same call from the same place."""
    return footprint, event.operation, event.stack


class Repeats:
    """One queue's pending operations of one pattern, oldest first."""

    __slots__ = ("_retired", "_rows", "events", "footprint")

    def __init__(self, footprint: Footprint, events: list[Event]) -> None:
        self.footprint = footprint
        self.events = events
        self._retired = 0
        self._rows: RowIndex | None = None

    def first_after(self, event: EventId) -> int:
        if self.events[self._retired].id > event:
            return self._retired
        return bisect_right(self.events, event, self._retired, key=EVENT_ID)

    def retire_oldest(self) -> None:
        self._retired += 1
        if 2 * self._retired >= len(self.events):
            self.events = self.events[self._retired :]
            self._retired, self._rows = 0, None

    def narrow(
        self, positions: range, overlaps: tuple[Overlap, ...], later: Event
    ) -> Iterator[tuple[range, tuple[Overlap, ...]]]:
        """Divides the repeats by the rows that each picks, with what is left of the overlaps."""
        if len(positions) > COMPARED_SINGLY:
            self._rows = self._rows or RowIndex(self.events)
            stretches = self._rows.divide(positions, overlaps, later)
        else:
            runs = (list(run) for _, run in groupby(positions, lambda at: self.events[at].rows))
            stretches = [range(run[0], run[-1] + 1) for run in runs]
        for alike in stretches:
            if left := narrow_to_rows(overlaps, self.events[alike.start].rows, later.rows):
                yield alike, left


class _Extent(NamedTuple):
    buffer: Buffer
    writes: bool
    start: int
    end: int


@lru_cache(maxsize=1024)
def extents_of(footprint: Footprint) -> list[_Extent]:
    """Covers the footprint's bytes with a few extents for each buffer."""
    groups: dict[tuple[Buffer, bool], list[tuple[int, int]]] = defaultdict(list)
    for access in footprint.accesses:
        groups[access.buffer, access.mode is not Mode.READ].append((access.offset, access.end))
    for ranges in groups.values():
        if len(ranges) > _MOST_EXTENTS:
            ranges[:] = [(min(ranges)[0], max(end for _, end in ranges))]
    return [_Extent(*group, *bounds) for group, ranges in groups.items() for bounds in ranges]


class RepeatIndex:
    """One queue's repeats, in a grid for each buffer and direction."""

    def __init__(self) -> None:
        self._patterns: dict[Hashable, Repeats] = {}
        self._grids: dict[tuple[Buffer, bool], RangeGrid[Repeats]] = defaultdict(RangeGrid)

    def add(self, event: Event, footprint: Footprint) -> None:
        if (pattern := pattern_of(event, footprint)) not in self._patterns:
            self._patterns[pattern] = Repeats(footprint, [])
        repeats = self._patterns[pattern]
        repeats.events.append(event)
        for buffer, writes, start, end in extents_of(footprint):
            self._grids[buffer, writes].add(repeats, start, end, event.id)

    def retire(self, event: Event, footprint: Footprint) -> None:
        """Takes out the oldest operation."""
        pattern = pattern_of(event, footprint)
        repeats = self._patterns[pattern]
        repeats.retire_oldest()
        if not repeats.events:
            del self._patterns[pattern]
            for buffer, writes, start, end in extents_of(footprint):
                self._grids[buffer, writes].discard(repeats, start, end)
                if not self._grids[buffer, writes]:
                    del self._grids[buffer, writes]

    def near(self, footprint: Footprint, after: EventId) -> set[Repeats]:
        """At least those with an operation later than `after` that conflicts with `footprint`."""
        found: set[Repeats] = set()
        for buffer, writes, start, end in extents_of(footprint):
            for other_writes in (True, False) if writes else (True,):
                if grid := self._grids.get((buffer, other_writes)):
                    found.update(grid.near(start, end, after))
        return found
