"""What some threads hold at one place in a kernel: their registers and their local memory."""

from functools import reduce
from typing import NamedTuple

from .arithmetic import Arithmetic, one_of
from .boxes import Boxes, Range, united
from .values import NO_ORIGINS, Affine, Value, origins_of, unknown

MOST_STATES = 8
POINTER_SIZE = 8


class Cell(NamedTuple):
    """Bytes of a local variable that were stored together."""

    variable: str
    start: int
    end: int


Key = str | Cell
Values = dict[Key, Value]
"""What is missing has not been set, or no longer matters."""


class Threads(NamedTuple):
    values: Values
    boxes: Boxes

    def only(self, names: frozenset[str]) -> "Threads":
        values = self.values.items()
        kept = {k: v for k, v in values if (k.variable if isinstance(k, Cell) else k) in names}
        return Threads(kept, self.boxes)


def joined(first: Threads, second: Threads) -> Threads:
    values = first.values | second.values
    for key in first.values.keys() & second.values.keys():
        if first.values[key] != second.values[key]:
            values[key] = one_of([(one.values[key], one.boxes) for one in (first, second)])
    return Threads(values, united(first.boxes + second.boxes))


def merged(states: list[Threads]) -> list[Threads]:
    """Different threads keep their different values, while the states are few."""
    groups: list[Threads] = []
    for state in states:
        for place, other in enumerate(groups):
            if state.values == other.values or _share_threads(state, other):
                groups[place] = joined(other, state)
                break
        else:
            groups.append(state)
    if len(groups) > MOST_STATES:
        return [reduce(joined, groups)]
    return merged(groups) if 1 < len(groups) < len(states) else groups


def _share_threads(first: Threads, second: Threads) -> bool:
    return any(one.meets(other) for one in first.boxes for other in second.boxes)


def _cells(values: Values, variable: str, start: int, end: int) -> list[Cell]:
    cells = (key for key in values if isinstance(key, Cell) and key.variable == variable)
    return sorted(cell for cell in cells if cell.start < end and start < cell.end)


def load(values: Values, variable: str, starts: Range, size: int, numbers: Arithmetic) -> Value:
    """Reads local memory, at some place in a range."""
    wanted = Cell(variable, starts[0], starts[1] + size)
    cells = _cells(values, *wanted)
    origins = origins_of(map(values.__getitem__, cells)) if size >= POINTER_SIZE else NO_ORIGINS
    if starts[0] != starts[1]:
        return unknown(origins=origins)
    if cells == [wanted]:
        return values[wanted]
    result, position = Affine(0), wanted.start
    for cell in cells:
        value, end = values[cell], min(cell.end, wanted.end)
        is_small = cell.end - cell.start <= POINTER_SIZE
        if max(cell.start, wanted.start) != position or not is_small:
            return unknown(origins=origins)
        if isinstance(value, Affine):
            part = numbers.field(value, 8 * (position - cell.start), 8 * (end - position))
            result, position = result + part * 256 ** (position - wanted.start), end
    # A pointer may have been copied in halves.
    return numbers.tightened(result) if position == wanted.end else unknown(origins=origins)


def store(values: Values, variable: str, starts: Range, size: int, value: Value) -> None:
    """Writes local memory. At an unknown place, it leaves all of the range unknown."""
    stored = Cell(variable, starts[0], starts[1] + size)
    earlier = {cell: values.pop(cell) for cell in _cells(values, *stored)}
    for cell, held in earlier.items():
        for rest in (cell._replace(end=stored.start), cell._replace(start=stored.end)):
            if rest.start < rest.end:
                values[rest] = unknown(origins=origins_of([held]))
    if starts[0] != starts[1]:
        value = unknown(origins=origins_of([value, *earlier.values()]))
    values[stored] = value


def forget(values: Values, variable: str) -> None:
    for key in [key for key in values if isinstance(key, Cell) and key.variable == variable]:
        del values[key]
