"""Draws where two accesses lie in their buffer."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from textual.content import Content

from ...sanitizer.findings import Finding
from ..plain import counted
from .page import BAD, DOUBT, FAINT, LABEL_WIDTH, MUTED, QUEUED, joined, plain

Range = tuple[int, int]

_TOO_SMALL_TO_SEE = 8
"""Accesses that span less than one part in this many of the buffer are drawn enlarged."""


def buffer_bar(finding: Finding, width: int) -> Iterator[Content]:
    first = finding.overlaps[0]
    buffer = first.earlier.buffer
    overlaps = [one for one in finding.overlaps if one.earlier.buffer is buffer]
    earlier = [(one.earlier.offset, one.earlier.end) for one in overlaps]
    later = [(one.later.offset, one.later.end) for one in overlaps]
    both = [(one.start, one.end) for one in overlaps]
    start, end = min(earlier + later)[0], max(end for _, end in earlier + later)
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
    note = f"{counted(_covered(both), 'byte')} {'overlap' if first.is_certain else 'may overlap'}"
    yield _scale(window, cells, note, "{:#x}" if buffer.size is None else "{:,}")


def _bar(
    label: str, ranges: list[Range], window: Range, cells: int, glyph: str, style: str, rest: str
) -> Content:
    """However small a range is, it gets a cell."""
    origin, size = window[0], max(window[1] - window[0], 1)
    filled = {
        cell
        for start, end in ranges
        for cell in range((start - origin) * cells // size, -((origin - end) * cells // size))
    }
    runs = (
        plain((glyph if inside else rest) * len(list(run)), style if inside else FAINT)
        for inside, run in groupby(cell in filled for cell in range(cells))
    )
    return joined(plain(label.ljust(LABEL_WIDTH), MUTED), *runs)


def _scale(window: Range, cells: int, note: str, form: str) -> Content:
    left, right = (form.format(edge) for edge in window)
    middle = note.center(max(cells - len(left) - len(right), 0))
    return joined(plain(" " * LABEL_WIDTH + left, MUTED), plain(middle), plain(right, MUTED))


def _covered(ranges: Iterable[Range]) -> int:
    total = reached = 0
    for start, end in sorted(ranges):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
