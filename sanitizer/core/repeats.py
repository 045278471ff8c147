"""Finds, in a long line of pending operations, those near some bytes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from ...tracer.trace.events import (
    Buffer,
    Event,
    EventId,
    Footprint,
    Mode,
    Operation,
    Queue,
    StackId,
)
from .picked_rows import PickIndex

EVENT_ID = attrgetter("id")
_READ = Mode.READ
_MOST_SPANS = 8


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

    __slots__ = ("_picks", "_retired", "events", "pattern")

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.events: list[Event] = []
        self._retired = 0
        self._picks: PickIndex | None = None

    @property
    def picks(self) -> PickIndex:
        self._picks = self._picks or PickIndex(self.events)
        return self._picks

    def first_after(self, newest_ordered: EventId) -> int:
        return bisect_right(self.events, newest_ordered, self._retired, key=EVENT_ID)

    def retire_oldest(self) -> bool:
        """Returns whether none is left."""
        self._retired += 1
        if 2 * self._retired >= len(self.events):
            self.events = self.events[self._retired :]
            self._retired, self._picks = 0, None
        return not self.events


class _Span(NamedTuple):
    buffer: Buffer
    writes: bool
    start: int
    end: int

    @property
    def scale(self) -> int:
        """Its cells are 2**scale bytes wide: 4 to 16 times its length."""
        return ((self.end - self.start).bit_length() | 1) + 2


def _spans(footprint: Footprint) -> tuple[_Span, ...]:
    """Covers the footprint's bytes with a few spans for each buffer."""
    groups: dict[tuple[Buffer, bool], list[tuple[int, int]]] = defaultdict(list)
    for access in footprint.accesses:
        groups[access.buffer, access.mode is not _READ].append((access.offset, access.end))
    return tuple(
        _Span(*group, *bounds)
        for group, ranges in groups.items()
        for bounds in (ranges if len(ranges) <= _MOST_SPANS else [_hull(ranges)])
    )


def _hull(ranges: Iterable[tuple[int, int]]) -> tuple[int, int]:
    starts, ends = zip(*ranges, strict=True)
    return min(starts), max(ends)


_Cell = dict[Repeats, tuple[int, int]]
"""The patterns with a span that starts there, in the order of their newest operations."""
_Grid = dict[int, _Cell]
_MOST_REMEMBERED = 1024


class RepeatIndex:
    """One queue's patterns, in a grid for each buffer, direction and size of span."""

    def __init__(self) -> None:
        self._patterns: dict[Pattern, Repeats] = {}
        self._grids: dict[tuple[Buffer, bool], dict[int, _Grid]] = {}
        self._known_spans: dict[Footprint, tuple[_Span, ...]] = {}

    def add(self, pattern: Pattern, event: Event) -> None:
        repeats = self._patterns.get(pattern) or self._patterns.setdefault(
            pattern, Repeats(pattern)
        )
        repeats.events.append(event)
        for span in self._spans_of(pattern.footprint):
            scale, bounds = span.scale, span[2:]
            grid = self._grids.setdefault(span[:2], {}).setdefault(scale, {})
            cell = grid.setdefault(span.start >> scale, {})
            known = cell.pop(repeats, bounds)
            cell[repeats] = known if known == bounds else _hull([known, bounds])

    def retire(self, pattern: Pattern) -> None:
        """Takes out the pattern's oldest operation."""
        repeats = self._patterns[pattern]
        if not repeats.retire_oldest():
            return
        del self._patterns[pattern]
        cells = {(one[:2], one.scale, one.start >> one.scale) for one in _spans(pattern.footprint)}
        for group, scale, place in cells:
            grids = self._grids[group]
            del grids[scale][place][repeats]
            if not grids[scale][place]:
                del grids[scale][place]
            if not grids[scale]:
                del grids[scale]
            if not grids:
                del self._grids[group]

    def near(self, footprint: Footprint, after: EventId) -> set[Repeats]:
        """At least those with an operation later than `after` that conflicts with `footprint`."""
        found = set()
        for span in self._spans_of(footprint):
            for cell in self._cells(span):
                for repeats, (start, end) in reversed(cell.items()):
                    if repeats.events[-1].id <= after:
                        break
                    if start < span.end and span.start < end:
                        found.add(repeats)
        return found

    def _cells(self, span: _Span) -> Iterator[_Cell]:
        for writes in (True, False) if span.writes else (True,):
            for scale, grid in self._grids.get((span.buffer, writes), {}).items():
                # A span can reach into the cell after its own.
                first, last = (span.start >> scale) - 1, span.end >> scale
                places = range(first, last + 1) if last - first < len(grid) else grid
                yield from (grid[one] for one in places if first <= one <= last and one in grid)

    def _spans_of(self, footprint: Footprint) -> tuple[_Span, ...]:
        if footprint not in self._known_spans:
            if len(self._known_spans) >= _MOST_REMEMBERED:
                self._known_spans.clear()
            self._known_spans[footprint] = _spans(footprint)
        return self._known_spans[footprint]
