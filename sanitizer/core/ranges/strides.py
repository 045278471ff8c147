"""The bytes of accesses that have gaps: strided views, and rows picked by indices."""

from math import gcd

from ....tracer.trace.events import Access
from ....tracer.trace.rows import RowGroups

_MAX_STEPS = 65536


def touches(access: Access, start: int, end: int) -> bool:
    start, end = max(start, access.offset), min(end, access.end)
    if start >= end or not has_gaps(access):
        return start < end
    into = (start - access.offset) % access.stride
    return into < access.width or start + access.stride - into < end


def has_gaps(access: Access) -> bool:
    return 0 < access.width < access.stride


def share_bytes(first: Access, second: Access) -> bool | None:
    """For two accesses whose ranges intersect. None if it would take too long to say."""
    if not (has_gaps(first) and has_gaps(second)):
        gapped, other = (first, second) if has_gaps(first) else (second, first)
        return touches(gapped, other.offset, other.end)
    coarse, fine = (first, second) if first.stride > second.stride else (second, first)
    rows = _rows_within(coarse, fine)
    # The two fall into step again after this many rows. The first and the last may be cut.
    period = fine.stride // gcd(fine.stride, coarse.stride)
    tried = rows[: min(period + 2, _MAX_STEPS)]
    if any(touches(fine, start, min(start + coarse.width, coarse.end)) for start in tried):
        return True
    return False if period + 2 <= _MAX_STEPS or tried == rows else None


def covers(whole: Access, part: Access) -> bool:
    """Whether every byte of `part` is one of `whole`. With gaps in both it may miss that."""
    if not whole.offset <= part.offset <= part.end <= whole.end:
        return False
    if not has_gaps(whole):
        return True
    in_step = has_gaps(part) and part.stride % whole.stride == 0
    reach = min(part.width, part.length) if in_step else part.length
    return (part.offset - whole.offset) % whole.stride + reach <= whole.width


def picked(table: Access, groups: RowGroups) -> list[Access]:
    """The exact accesses to those rows of a table. Rows past its end are left out."""
    start = table.offset + groups.first * table.stride
    width = (groups.size - 1) * table.stride + table.width
    step = groups.step * table.stride
    if groups.repeats == 1:
        pieces = [(start, width, table.width, table.stride)]
    elif groups.size == 1 or not has_gaps(table):
        pieces = [(start, (groups.repeats - 1) * step + width, width, step)]
    else:
        starts = range(start, min(start + width, table.end), table.stride)
        length = (groups.repeats - 1) * step + table.width
        pieces = [(offset, length, table.width, step) for offset in starts[:_MAX_STEPS]]
    return [
        table._replace(
            offset=offset,
            length=min(length, table.end - offset),
            exact=True,
            width=row_width,
            stride=stride,
            row_list=0,
        )
        for offset, length, row_width, stride in pieces
        if offset < table.end
    ]


def _rows_within(access: Access, other: Access) -> range:
    """Where each row of `access` starts that can lie in the range of `other`."""
    skipped = max(0, other.offset - access.offset) // access.stride
    return range(access.offset + skipped * access.stride, min(access.end, other.end), access.stride)
