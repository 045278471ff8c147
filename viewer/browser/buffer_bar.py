"""Draws where two accesses lie in their buffer."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from textual.content import Content

from ...sanitizer.core.ranges.strides import touches
from ...sanitizer.findings.grouping import GroupedFinding
from ...tracer.trace.events import Access
from ..console.plain import counted
from ..reports.shared_bytes import Range, shared_bytes
from .colours import BAD, DOUBT, FAINT, MUTED, QUEUED
from .page import LABEL_WIDTH, joined, plain

Fills = Callable[[int, int], bool]
"""Whether there is something to draw between two offsets."""

_TOO_SMALL_TO_SEE = 8
"""Accesses that span less than one part in this many of the buffer are drawn enlarged."""


def buffer_bar(finding: GroupedFinding, width: int) -> Iterator[Content]:
    first = finding.overlaps[0]
    buffer = first.earlier.buffer
    shared = shared_bytes(finding)
    firsts = {one.earlier for one in shared.overlaps}
    seconds = {one.later for one in shared.overlaps}
    earlier, later = partial(_any_touches, firsts), partial(_any_touches, seconds)
    both = partial(_any_within, shared.ranges)
    start = min(access.offset for access in firsts | seconds)
    end = max(access.end for access in firsts | seconds)
    cells = width - LABEL_WIDTH
    window = (0, max(buffer.size or 0, end))
    if buffer.size is None or (end - start) * _TOO_SMALL_TO_SEE < buffer.size:
        if buffer.size is not None:
            yield _bar("buffer", both, window, cells, "█", BAD, "░")
            yield _scale(window, cells, "", "{:,}")
        margin = max((end - start) // 4, 1)
        window = (max(start - margin, 0), min(end + margin, buffer.size or end + margin))
    yield _bar(f"1st {first.earlier.mode}", earlier, window, cells, "━", QUEUED, " ")
    yield _bar(f"2nd {first.later.mode}", later, window, cells, "━", DOUBT, " ")
    yield _bar("overlap", both, window, cells, "█", BAD, "░")
    amount = counted(shared.size, "byte") if shared.is_counted else "some rows"
    note = f"{amount} {'overlap' if first.is_certain else 'may overlap'}"
    yield _scale(window, cells, note, "{:#x}" if buffer.size is None else "{:,}")


def _bar(
    label: str, fills: Fills, window: Range, cells: int, glyph: str, style: str, rest: str
) -> Content:
    """One labelled bar. However small a range is, it gets a cell."""
    origin, size = window[0], max(window[1] - window[0], 1)
    filled = (
        fills(origin + cell * size // cells, origin - (-(cell + 1) * size // cells))
        for cell in range(cells)
    )
    runs = (
        plain((glyph if inside else rest) * len(list(run)), style if inside else FAINT)
        for inside, run in groupby(filled)
    )
    return joined(plain(label.ljust(LABEL_WIDTH), MUTED), *runs)


def _scale(window: Range, cells: int, note: str, form: str) -> Content:
    left, right = (form.format(edge) for edge in window)
    middle = note.center(max(cells - len(left) - len(right), 0))
    return joined(plain(" " * LABEL_WIDTH + left, MUTED), plain(middle), plain(right, MUTED))


def _any_touches(accesses: set[Access], start: int, end: int) -> bool:
    near = (access for access in accesses if access.offset < end and start < access.end)
    return any(touches(access, start, end) for access in near)


def _any_within(ranges: list[Range], start: int, end: int) -> bool:
    first = bisect_right(ranges, start, key=itemgetter(1))
    return first < len(ranges) and ranges[first][0] < end
