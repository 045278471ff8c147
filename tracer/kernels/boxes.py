"""Sets of threads, and of the iterations of their loops, as lists of boxes in the space of indices.

A guard such as `256 * block + thread < n` cuts a box into at most three, so most sets stay exact.
Where a guard cannot be decided, the box goes both ways with a doubt, which ends when they meet.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from .ptx import TooCostlyError
from .values import Affine, AtLeastZero, Condition, Not

Range = tuple[int, int]
"""The lowest and the highest value."""
Doubt = tuple[Hashable, bool]
"""A question that cannot be decided, and the answer that is assumed."""

MOST_BOXES = 24
_MOST_SLICES = 3


class Box(NamedTuple):
    ranges: tuple[Range, ...]
    doubts: frozenset[Doubt] = frozenset()

    def with_range(self, axis: int, low: int, high: int) -> "Box":
        return Box((*self.ranges[:axis], (low, high), *self.ranges[axis + 1 :]), self.doubts)

    def doubting(self, *doubts: Doubt) -> "Box":
        return Box(self.ranges, self.doubts.union(doubts))

    def meets(self, other: "Box") -> bool:
        pairs = zip(self.ranges, other.ranges, strict=True)
        return all(mine[0] <= theirs[1] and theirs[0] <= mine[1] for mine, theirs in pairs)


Boxes = list[Box]


class Division(NamedTuple):
    holding: Boxes
    failing: Boxes
    is_exact: bool
    """Whether no box has gone both ways."""


def range_in(value: Affine, box: Box) -> Range:
    low = high = value.constant
    for variable, weight in value.terms.items():
        axis = variable.axis
        first, last = (variable.low, variable.high) if axis is None else box.ranges[axis]
        low += weight * (first if weight > 0 else last)
        high += weight * (last if weight > 0 else first)
    return low, high


def range_of(value: Affine, boxes: Boxes) -> Range:
    if len(boxes) == 1 or not value.terms:
        return range_in(value, boxes[0])
    lows, highs = zip(*(range_in(value, box) for box in boxes), strict=True)
    return min(lows), max(highs)


def divide(boxes: Boxes, condition: Condition) -> Division:
    if isinstance(condition, bool) or not boxes:
        return Division(boxes, [], True) if condition else Division([], boxes, True)
    if isinstance(condition, AtLeastZero):
        return _divide_by_sign(boxes, condition.value)
    if isinstance(condition, Not):
        failing, holding, is_exact = divide(boxes, condition.negated)
        return Division(holding, failing, is_exact)
    first = divide(boxes, condition.first)
    second = divide(first.holding, condition.second)
    failing = united(first.failing + second.failing)
    return Division(second.holding, failing, first.is_exact and second.is_exact)


def _divide_by_sign(boxes: Boxes, value: Affine) -> Division:
    parts: dict[bool | None, Boxes] = {True: [], False: [], None: []}
    for box in boxes:
        for count, (answer, part) in enumerate(_signs(box, value)):
            if count > 4 * MOST_BOXES:
                raise TooCostlyError
            parts[answer].append(part)
    for box in parts[None]:
        for answer in (True, False):
            if (value, not answer) not in box.doubts:
                parts[answer].append(box.doubting((value, answer)))
    if not (parts[True] and parts[False]):
        return divide(boxes, bool(parts[True]))
    return Division(united(parts[True]), united(parts[False]), not parts[None])


def _signs(box: Box, value: Affine) -> Iterator[tuple[bool | None, Box]]:
    """Parts of the box, and whether the value is at least 0 in each. None if that varies."""
    weights = [(one.axis, weight) for one, weight in value.terms.items() if one.axis is not None]
    for axis, weight in sorted(weights, key=lambda pair: (-abs(pair[1]), -pair[0])):
        (low, high), (first, last) = range_in(value, box), box.ranges[axis]
        if low >= 0 or high < 0:
            break
        # So many values at each end of the axis decide the sign alone.
        reach = abs(weight) * (last - first)
        holding = max((low + reach) // abs(weight) + 1, 0)
        failing = max((reach - high - 1) // abs(weight) + 1, 0)
        below, above = (failing, holding) if weight > 0 else (holding, failing)
        if below:
            yield weight < 0, box.with_range(axis, first, first + below - 1)
        if above:
            yield weight > 0, box.with_range(axis, last - above + 1, last)
        middle = range(first + below, last - above + 1)
        if first < last and middle.stop - middle.start <= _MOST_SLICES:
            for index in middle:
                yield from _signs(box.with_range(axis, index, index), value)
            return
        box = box.with_range(axis, middle.start, middle.stop - 1)
    low, high = range_in(value, box)
    yield (low >= 0 if low >= 0 or high < 0 else None), box


def united(boxes: Iterable[Box]) -> Boxes:
    """The same set in few boxes. If it needs too many, one box around it, with a doubt."""
    result: Boxes = []
    waiting = list(boxes)
    while waiting and len(result) <= 4 * MOST_BOXES:
        box = waiting.pop()
        for place, other in enumerate(result):
            if both := _union(box, other):
                waiting.append(both)
                del result[place]
                break
        else:
            result.append(box)
    if len(result) <= MOST_BOXES:
        return result
    axes = zip(*(box.ranges for box in result + waiting), strict=True)
    around = tuple((min(axis)[0], max(high for _, high in axis)) for axis in axes)
    return [Box(around).doubting((object(), True))]


def _union(first: Box, second: Box) -> Box | None:
    if first.ranges == second.ranges:
        common, differing = first.doubts & second.doubts, first.doubts ^ second.doubts
        is_settled = len(differing) == 2 and len({question for question, _ in differing}) == 1
        is_implied = common in (first.doubts, second.doubts)
        return Box(first.ranges, common) if is_settled or is_implied else None
    if first.doubts != second.doubts:
        return None
    axes = [axis for axis, ours in enumerate(first.ranges) if ours != second.ranges[axis]]
    lower, upper = sorted((first.ranges[axes[0]], second.ranges[axes[0]]))
    if len(axes) > 1 or upper[0] > lower[1] + 1:
        return None
    return first.with_range(axes[0], lower[0], max(lower[1], upper[1]))


def without(boxes: Boxes, removed: Boxes) -> Boxes:
    """What lies outside the ranges of `removed`, whatever its doubts."""
    for hole in removed:
        boxes = [part for box in boxes for part in _outside(box, hole)]
        if len(boxes) > MOST_BOXES**2:
            raise TooCostlyError
    return boxes


def _outside(box: Box, hole: Box) -> Iterator[Box]:
    if not box.meets(hole):
        yield box
        return
    for axis, ((low, high), (start, end)) in enumerate(zip(box.ranges, hole.ranges, strict=True)):
        if low < start:
            yield box.with_range(axis, low, start - 1)
        if end < high:
            yield box.with_range(axis, end + 1, high)
        box = box.with_range(axis, max(low, start), min(high, end))
