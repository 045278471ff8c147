"""Compares two footprints, byte range by byte range."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from heapq import heappop, heappush
from itertools import chain, islice, starmap
from typing import NamedTuple

from ....tracer.errors import HazardTraceError
from ....tracer.hot_loops import new_tuple
from ....tracer.trace.events import Access, Buffer, Footprint, KernelUse, Mode
from ....tracer.trace.rows import decode_rows
from .strides import covers, has_gaps, picked, share_bytes
from .witnesses import Pair, witnesses


class Kind(StrEnum):
    WRITE_AFTER_READ = "write-after-read"
    READ_AFTER_WRITE = "read-after-write"
    WRITE_AFTER_WRITE = "write-after-write"
    USE_AFTER_FREE = "use-after-free"


class Overlap(NamedTuple):
    kind: Kind
    earlier: Access
    later: Access

    @property
    def start(self) -> int:
        return max(self.earlier.offset, self.later.offset)

    @property
    def end(self) -> int:
        return min(self.earlier.end, self.later.end)

    @property
    def is_certain(self) -> bool:
        """An upper bound surely touches the other access only if that one covers all of it.

        One that is from a kernel's code may touch nothing at all.
        """
        earlier, later = self.earlier, self.later
        if earlier.exact == later.exact:
            return earlier.exact
        exact, bound = (earlier, later) if earlier.exact else (later, earlier)
        return covers(exact, bound) and not bound.is_from_kernel_code

    @property
    def depends_on_rows(self) -> bool:
        return bool(self.earlier.row_list or self.later.row_list) and not self.is_certain


_Sides = tuple[list[Access], list[Access]]

MOST_LISTED = 1 << 17
"""Two footprints can overlap in billions of ways. Beyond so many, some pairs stand for the rest."""
_MOST_EFFORT = 20_000_000
"""In comparisons. Without strides or tables, even the largest two footprints need fewer."""
_COST_OF_A_PAIR = 10
_FEW_PAIRS = 64
_ATOMIC = str(KernelUse.ATOMIC)
"""Two atomic accesses never race."""

_KINDS = {
    (Mode.READ, Mode.WRITE): Kind.WRITE_AFTER_READ,
    (Mode.WRITE, Mode.READ): Kind.READ_AFTER_WRITE,
    (Mode.WRITE, Mode.WRITE): Kind.WRITE_AFTER_WRITE,
    (Mode.READ, Mode.FREE): Kind.USE_AFTER_FREE,
    (Mode.WRITE, Mode.FREE): Kind.USE_AFTER_FREE,
    # A free in stream order can be the pending one.
    (Mode.FREE, Mode.READ): Kind.USE_AFTER_FREE,
    (Mode.FREE, Mode.WRITE): Kind.USE_AFTER_FREE,
}


def overlaps_of(pairs: Iterable[Pair]) -> tuple[Overlap, ...]:
    """For pairs of accesses that are known to conflict, as a trimmed trace stores them."""
    return tuple(Overlap(_KINDS[first.mode, second.mode], first, second) for first, second in pairs)


@lru_cache(maxsize=4096)
def by_buffer(footprint: Footprint) -> dict[Buffer, list[Access]]:
    accesses = defaultdict(list)
    for access in footprint.accesses:
        if access.length > 0:
            accesses[access.buffer].append(access)
    return dict(accesses)


@lru_cache(maxsize=65536)
def compare(earlier: Footprint, later: Footprint) -> tuple[tuple[Overlap, ...], bool]:
    """Their overlaps, and whether any of those depends on the rows that the events pick."""
    overlaps = find_overlaps(earlier, later)
    for overlap in overlaps:
        if overlap.depends_on_rows:
            return overlaps, True
    return overlaps, False


def find_overlaps(earlier: Footprint, later: Footprint) -> tuple[Overlap, ...]:
    """The pairs of accesses that conflict unless the two operations are ordered."""
    if len(earlier.accesses) * len(later.accesses) <= _FEW_PAIRS:
        # Most small operations meet in one place or none, and then there is nothing to sort.
        pairs = []
        for first in earlier.accesses:
            buffer = first.buffer
            for second in later.accesses:
                if second.buffer is buffer and _intersect(first, second):
                    pairs.append((first, second))
        if len(pairs) <= 1:
            return (overlap,) if pairs and (overlap := _overlap(*pairs[0])) else ()
    return _overlaps(_common_buffers(earlier, later))


def _common_buffers(earlier: Footprint, later: Footprint) -> list[_Sides]:
    earlier_accesses = by_buffer(earlier)
    return [
        (earlier_accesses[buffer], accesses)
        for buffer, accesses in by_buffer(later).items()
        if buffer in earlier_accesses
    ]


def narrow_to_rows(
    overlaps: tuple[Overlap, ...], earlier_rows: str | None, later_rows: str | None
) -> tuple[Overlap, ...]:
    """What is left of overlaps on whole tables, given the rows that the two events pick."""
    narrowed: list[Overlap] = []
    for overlap in overlaps:
        if overlap.depends_on_rows:
            firsts = rows_of(overlap.earlier, earlier_rows)
            narrowed += _overlaps([(firsts, rows_of(overlap.later, later_rows))])
        else:
            narrowed.append(overlap)
    return tuple(narrowed)


def is_table(access: Access) -> bool:
    return access.row_list != 0 and access.stride > 0 and access.width > 0


def rows_of(access: Access, rows: str | None) -> list[Access]:
    known = decode_rows(rows).get(access.row_list) if is_table(access) else None
    if known is None:
        return [access]
    return [piece for groups in known if groups.size for piece in picked(access, groups)]


def _overlaps(sides: list[_Sides]) -> tuple[Overlap, ...]:
    """Takes the two operations' accesses to each buffer."""
    pairs = list(islice(chain.from_iterable(starmap(_intersecting, sides)), MOST_LISTED + 1))
    if len(pairs) > MOST_LISTED:
        sampler = _Sampler()
        pairs = list(dict.fromkeys(chain.from_iterable(starmap(sampler.pairs, sides))))
    return tuple(filter(None, starmap(_overlap, pairs)))


def _intersect(first: Access, second: Access) -> bool:
    lead = second.offset - first.offset
    return first.length > 0 and second.length > 0 and -second.length < lead < first.length


def _overlap(first: Access, second: Access) -> Overlap | None:
    """For two accesses whose ranges intersect."""
    kind = _KINDS.get((first.mode, second.mode))
    if kind is None or first.consumer == second.consumer == _ATOMIC:
        return None
    shared = share_bytes(first, second) if has_gaps(first) or has_gaps(second) else True
    if shared is None:
        return Overlap(kind, first._replace(exact=False), second._replace(exact=False))
    return new_tuple(Overlap, (kind, first, second)) if shared else None


class _Sampler:
    """Finds pairs that give the same findings as all would, with a limit on the effort."""

    def __init__(self) -> None:
        self._effort = 0

    def pairs(self, firsts: list[Access], seconds: list[Access]) -> Iterator[Pair]:
        """Rows are picked later, and can undo any overlap of a table. So a table keeps all."""
        first_tables, first_others = _tables_and_others(firsts)
        second_tables, second_others = _tables_and_others(seconds)
        yield from witnesses(first_others, second_others, self._certainty)
        for pair in chain(
            _intersecting(first_tables, second_tables + second_others),
            _intersecting(first_others, second_tables),
        ):
            self._spend(_COST_OF_A_PAIR)
            yield pair

    def _certainty(self, first: Access, second: Access) -> bool | None:
        self._spend(1)
        if first.end <= second.offset or second.end <= first.offset:
            return None
        overlap = _overlap(first, second)
        return overlap.is_certain if overlap else None

    def _spend(self, effort: int) -> None:
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            raise HazardTraceError(
                "two events have too many overlapping strided views or tables to compare, so "
                "there is no verdict; record the program with smaller graphs"
            )


def _tables_and_others(accesses: list[Access]) -> tuple[list[Access], list[Access]]:
    distinct = dict.fromkeys(accesses)
    return [one for one in distinct if one.row_list], [one for one in distinct if not one.row_list]


def _intersecting(firsts: list[Access], seconds: list[Access]) -> Iterator[Pair]:
    """Sweeps over both lists by offset, keeping the accesses that are still open on each side."""
    if len(firsts) == len(seconds) == 1:
        if _intersect(firsts[0], seconds[0]):
            yield firsts[0], seconds[0]
        return
    sides = (firsts, seconds)
    starts = sorted(
        (access.offset, side, index)
        for side, accesses in enumerate(sides)
        for index, access in enumerate(accesses)
    )
    open_ends: tuple[list[tuple[int, int]], ...] = ([], [])
    for offset, side, index in starts:
        others = open_ends[1 - side]
        while others and others[0][0] <= offset:
            heappop(others)
        for _, other in others:
            yield (firsts[other], seconds[index]) if side else (firsts[index], seconds[other])
        heappush(open_ends[side], (sides[side][index].end, index))
