"""Finds, among many pending repeats of one graph, those that pick the rows under some bytes."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from ....tracer.trace.events import Access, Event
from ....tracer.trace.rows import RowGroups, decode_rows
from .grid import RangeGrid
from .overlaps import Overlap, is_table, rows_of
from .strides import has_gaps

Run = int
"""Numbers the runs of consecutive repeats that pick the same rows."""

_MOST_SPELLED_OUT = 16
_UNFOLDED = 0


class _Rows(NamedTuple):
    start: int
    end: int


def _since(runs: list[Run], oldest: Run) -> list[Run]:
    return runs[bisect_left(runs, oldest) :]


class _RowList:
    """What each run picks by one list of indices.

    Rows that recur at a fixed step, as in a transposed cache, span the whole table. They are
    indexed by their remainder, which tells them apart.
    """

    def __init__(self) -> None:
        self.runs = 0
        self._unknown: list[Run] = []
        self._grids: dict[int, RangeGrid[_Rows]] = defaultdict(RangeGrid)
        """By step."""
        self._picked_by: dict[tuple[int, _Rows], list[Run]] = defaultdict(list)

    def add(self, picked: list[RowGroups] | None) -> None:
        if picked is None:
            self._unknown.append(self.runs)
        for _, first, size, step, repeats in picked or ():
            if size >= step:
                self._add_rows(_UNFOLDED, first, (repeats - 1) * step + size)
            elif repeats <= _MOST_SPELLED_OUT:
                for repeat in range(repeats):
                    self._add_rows(_UNFOLDED, first + repeat * step, size)
            else:
                self._add_rows(step, first % step, size)
        self.runs += 1

    def near(self, table: Access, other: Iterable[Access], oldest: Run) -> Iterator[Run]:
        yield from _since(self._unknown, oldest)
        for access, (step, grid) in product(other, self._grids.items()):
            for rows in _rows_under(table, access, step):
                for folded in _fold(rows, step):
                    for found in grid.near(*folded, oldest - 1):
                        yield from _since(self._picked_by[step, found], oldest)

    def _add_rows(self, step: int, start: int, size: int) -> None:
        rows = _Rows(start, start + size)
        self._grids[step].add(rows, *rows, self.runs)
        self._picked_by[step, rows].append(self.runs)


def _rows_under(table: Access, access: Access, step: int) -> Iterator[_Rows]:
    """At least the table's rows that the access touches, or one of each remainder by `step`."""
    starts, length = range(access.offset, access.offset + 1), access.length
    if has_gaps(access):
        if step and access.stride % (step * table.stride) == 0:
            length = access.width
        elif access.length <= _MOST_SPELLED_OUT * access.stride:
            starts, length = range(access.offset, access.end, access.stride), access.width
    reach = max(table.width, table.stride)
    for start in starts:
        into = start - table.offset
        yield _Rows((into - reach) // table.stride + 1, (into + length - 1) // table.stride + 1)


def _fold(rows: _Rows, step: int) -> list[_Rows]:
    """Three copies, since these rows and the indexed ones can both run past a whole step."""
    if step == _UNFOLDED:
        return [rows]
    start, size = rows.start % step, min(rows.end - rows.start, step)
    return [_Rows(start + shift, start + shift + size) for shift in (-step, 0, step)]


class RowIndex:
    """The rows that are picked by one list of repeats, which may grow at its end."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._events = events
        self._seen = 0
        self._run_starts: list[int] = []
        self._lists: dict[int, _RowList] = defaultdict(_RowList)

    def divide(self, positions: range, overlaps: Iterable[Overlap], later: Event) -> list[range]:
        """Cuts the repeats into stretches, within each of which all have the same overlaps."""
        self._find_runs()
        starts = self._run_starts
        oldest = bisect_right(starts, positions.start) - 1
        cuts: set[int] = set()
        for overlap in overlaps:
            table = overlap.earlier
            if overlap.depends_on_rows and is_table(table):
                other = rows_of(overlap.later, later.rows)
                for run in self._row_list(table.row_list).near(table, other, oldest):
                    cuts.update(starts[run : run + 2])
        inner = sorted(cut for cut in cuts if positions.start < cut < positions.stop)
        return [range(*ends) for ends in pairwise([positions.start, *inner, positions.stop])]

    def _find_runs(self) -> None:
        events = self._events
        for position in range(self._seen, len(events)):
            if position == 0 or events[position].rows != events[position - 1].rows:
                self._run_starts.append(position)
        self._seen = len(events)

    def _row_list(self, number: int) -> _RowList:
        row_list = self._lists[number]
        for start in self._run_starts[row_list.runs :]:
            row_list.add(decode_rows(self._events[start].rows).get(number))
        return row_list
