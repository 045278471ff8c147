"""Compares two footprints, byte range by byte range."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from ..tracer.events import Access, Buffer, Footprint, Memory, Mode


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
        """An upper bound surely touches the other access only if that one covers all of it."""
        earlier, later = self.earlier, self.later
        if earlier.exact == later.exact:
            return earlier.exact
        bound = later if earlier.exact else earlier
        return self.end - self.start == bound.length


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


@lru_cache(maxsize=4096)
def by_buffer(footprint: Footprint) -> dict[Buffer, list[Access]]:
    accesses = defaultdict(list)
    for access in footprint.accesses:
        if access.length > 0:
            accesses[access.buffer].append(access)
    return dict(accesses)


@lru_cache(maxsize=65536)
def find_overlaps(earlier: Footprint, later: Footprint) -> tuple[Overlap, ...]:
    """The pairs of accesses that conflict unless the two operations are ordered."""
    earlier_accesses = by_buffer(earlier)
    return tuple(
        Overlap(kind, first, second)
        for buffer, accesses in by_buffer(later).items()
        if buffer in earlier_accesses
        for first, second in _intersecting(earlier_accesses[buffer], accesses)
        if (kind := _KINDS.get((first.mode, second.mode)))
    )


def _intersecting(firsts: list[Access], seconds: list[Access]) -> Iterator[tuple[Access, Access]]:
    """Sweeps over both lists by offset, keeping the accesses that are still open on each side."""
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


@lru_cache(maxsize=4096)
def split_pageable(footprint: Footprint, mode: Mode) -> tuple[Footprint, Footprint]:
    """The accesses of that mode to pageable memory, and the rest."""
    pageable, rest = [], []
    for access in footprint.accesses:
        if access.mode is mode and access.buffer.memory is Memory.HOST:
            pageable.append(access)
        else:
            rest.append(access)
    return Footprint(tuple(pageable)), Footprint(tuple(rest))
