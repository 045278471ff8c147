"""The bytes that the two sides of a conflict share, where a side may touch only some rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...sanitizer.core.ranges.overlaps import Overlap
from ...sanitizer.core.ranges.strides import has_gaps
from ...sanitizer.findings.grouping import GroupedFinding
from ...tracer.trace.events import Access, merged

Range = tuple[int, int]

_MOST_ROWS = 20_000


class SharedBytes(NamedTuple):
    overlaps: list[Overlap]
    """Those in the buffer of the finding's first."""
    ranges: list[Range]
    """Disjoint and sorted."""
    is_counted: bool
    """False if there are too many rows to list. Then the ranges hold the gaps too."""

    @property
    def is_strided(self) -> bool:
        return any(has_gaps(one.earlier) or has_gaps(one.later) for one in self.overlaps)

    @property
    def size(self) -> int:
        return sum(end - start for start, end in self.ranges)


def shared_bytes(finding: GroupedFinding) -> SharedBytes:
    buffer = finding.overlaps[0].earlier.buffer
    overlaps = [one for one in finding.overlaps if one.earlier.buffer is buffer]
    rows = sum(
        (one.end - one.start) // access.stride
        for one in overlaps
        for access in (one.earlier, one.later)
        if has_gaps(access)
    )
    pieces = [] if rows > _MOST_ROWS else [piece for one in overlaps for piece in _shared(one)]
    hulls = [(one.start, one.end) for one in overlaps]
    return SharedBytes(overlaps, merged(pieces or hulls), is_counted=bool(pieces))


def _shared(overlap: Overlap) -> Iterator[Range]:
    for start, end in _rows(overlap.earlier, overlap.start, overlap.end):
        yield from _rows(overlap.later, start, end)


def _rows(access: Access, start: int, end: int) -> Iterable[Range]:
    """The ranges that the access touches between two offsets."""
    if not has_gaps(access):
        return [(start, end)]
    starts = range(start - (start - access.offset) % access.stride, end, access.stride)
    rows = ((max(row, start), min(row + access.width, end)) for row in starts)
    return ((first, last) for first, last in rows if first < last)
