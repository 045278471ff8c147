"""Picks a few of the overlapping pairs to stand for all, where there are too many to list.

Each access is paired with one conflicting access of each group on the other side, and with a
certain one if there is any. So every kind of conflict, every tensor, and whether each is certain
all come out as they would from the full list.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import accumulate, chain
from typing import NamedTuple

from ....tracer.trace.events import Access, Mode
from .strides import has_gaps

Pair = tuple[Access, Access]
Certainty = Callable[[Access, Access], bool | None]
"""Whether the conflict of two accesses is certain. None if they have none."""


class _Interval(NamedTuple):
    start: int
    end: int
    access: Access


class _IntervalIndex:
    def __init__(self, ranges: Iterable[_Interval]) -> None:
        self._ranges = sorted(ranges, key=lambda one: one.start)
        self._starts = [one.start for one in self._ranges]
        self._furthest = list(accumulate(self._ranges, partial(max, key=_end)))
        """For each place, the range that ends last of those up to it."""
        self._nearest = list(accumulate(self._ranges[::-1], partial(min, key=_end)))[::-1]
        """For each place, the range that ends first of those from it on."""

    def extremes(self, start: int, end: int) -> list[Access]:
        """If any range covers that one, lies inside it or meets it, then one of these does."""
        later, past = bisect_left(self._starts, start + 1), bisect_left(self._starts, end)
        inside = bisect_left(self._starts, start)
        chosen = [self._furthest[place - 1] for place in (later, past) if place]
        chosen += self._nearest[inside : inside + 1]
        return [one.access for one in chosen]

    def near(self, start: int, end: int) -> Iterator[Access]:
        """At least those that meet that range."""
        for place in reversed(range(bisect_left(self._starts, end))):
            if self._furthest[place].end <= start:
                return
            yield self._ranges[place].access


def _end(one: _Interval) -> int:
    return one.end


class _Group:
    """Accesses of one mode, exactness and stride."""

    def __init__(self, accesses: list[Access]) -> None:
        self.example = accesses[0]
        self._accesses = accesses
        self._bytes = _IntervalIndex(_Interval(one.offset, one.end, one) for one in accesses)

    @cached_property
    def _columns(self) -> _IntervalIndex:
        """By their place within the stride. Views that interleave differ only in that."""
        starts = ((one.offset % one.stride, one) for one in self._accesses)
        return _IntervalIndex(_Interval(start, start + one.width, one) for start, one in starts)

    def candidates(self, access: Access) -> Iterator[Access]:
        """Among them is one that conflicts with `access` as certainly as any of the group does."""
        yield from self._bytes.extremes(access.offset, access.end)
        if not has_gaps(access) and not has_gaps(self.example):
            return
        by_bytes = self._bytes.near(access.offset, access.end)
        if has_gaps(self.example):
            # Either search finds all, so the first to end is enough.
            yield from chain.from_iterable(zip(by_bytes, self._by_columns(access), strict=False))
        else:
            yield from by_bytes

    def _by_columns(self, access: Access) -> Iterator[Access]:
        stride = self.example.stride
        in_step = has_gaps(access) and access.stride % stride == 0
        width = min(access.width if in_step else access.length, stride)
        start = access.offset % stride
        for shift in (0, -stride, stride):
            yield from self._columns.near(start + shift, start + shift + width)


def witnesses(firsts: list[Access], seconds: list[Access], certainty: Certainty) -> Iterator[Pair]:
    """A pair can come twice. Without strides, the time is that of sorting the accesses."""
    yield from _partners(firsts, seconds, certainty)
    for second, first in _partners(seconds, firsts, lambda one, other: certainty(other, one)):
        yield first, second


def _partners(accesses: list[Access], others: list[Access], certainty: Certainty) -> Iterator[Pair]:
    rivals = {
        mode: [one for one in accesses if one.mode is not mode or mode is Mode.WRITE]
        for mode in Mode
    }
    for group in _groups(others):
        for access in rivals[group.example.mode]:
            if partner := _best(access, group, certainty):
                yield access, partner


def _groups(accesses: list[Access]) -> list[_Group]:
    """A conflict goes by the earlier tensor's name if there is one, so the nameless are apart."""
    groups = defaultdict(list)
    for one in accesses:
        use = one.is_from_kernel_code and one.consumer
        groups[one.mode, one.exact, use, bool(one.tensor), has_gaps(one) and one.stride].append(one)
    return list(map(_Group, groups.values()))


def _best(access: Access, group: _Group, certainty: Certainty) -> Access | None:
    """A member of the group that conflicts with the access: a certain one, if there is any."""
    possible = None
    for other in group.candidates(access):
        is_certain = certainty(access, other)
        if is_certain is None:
            continue
        if is_certain or not (access.exact or other.exact):
            return other
        possible = possible or other
    return possible
