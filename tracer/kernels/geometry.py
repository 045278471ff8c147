"""A launch's thread and block indices, as variables."""

from typing import NamedTuple

from .boxes import Box, divide
from .values import Affine, AtLeastZero, Variable, unknown

_INDICES = [f"%{index}.{axis}" for index in ("ctaid", "tid") for axis in "xyz"]
_WARP = 32

Sizes = tuple[int, ...]
"""The three of the grid, and then the three of a block."""


class Digit(NamedTuple):
    """A part of an index. Dividing `thread` by 32 is affine once it is `32 * warp + lane`."""

    dimension: int
    weight: int
    size: int


class NeedsDigitError(Exception):
    """The launch is to be run again, with the digit of that axis cut in two."""

    def __init__(self, axis: int, radix: int) -> None:
        self.axis, self.radix = axis, radix


class Geometry:
    def __init__(self, sizes: Sizes, digits: list[Digit] | None = None) -> None:
        self._sizes = sizes
        self._digits = digits or [
            Digit(index, 1, size) for index, size in enumerate(sizes) if size > 1
        ]
        indices = [Affine(0)] * len(sizes)
        for axis, digit in enumerate(self._digits):
            indices[digit.dimension] += Affine(0, {Variable(axis=axis): digit.weight})
        self.boxes = [Box(tuple((0, digit.size - 1) for digit in self._digits))]
        for index, size in zip(indices, sizes, strict=True):
            self.boxes = divide(self.boxes, AtLeastZero(index * -1 + (size - 1))).holding
        self.registers = _registers(indices, sizes)
        self.may_cut = len(self._digits) < len(sizes) + 4

    def can_cut(self, axis: int, radix: int) -> bool:
        if not self.may_cut or axis >= len(self._digits):
            return False
        index, weight, size = self._digits[axis]
        is_highest = weight * size >= self._sizes[index]
        return 1 < radix < size and (is_highest or size % radix == 0)

    def cut(self, axis: int, radix: int) -> "Geometry":
        digits = list(self._digits)
        index, weight, size = digits[axis]
        digits[axis] = Digit(index, weight * radix, -(-size // radix))
        return Geometry(self._sizes, [*digits, Digit(index, weight, radix)])

    def narrowed(self, is_last: bool) -> "Geometry":
        """Only the first thread of the first block, or the last of the last."""
        indices = [Affine(size - 1 if is_last else 0) for size in self._sizes]
        return _without_axes(_registers(indices, self._sizes))


def any_geometry() -> Geometry:
    """One in which no index or size is known."""
    return _without_axes({})


def _without_axes(registers: dict[str, Affine]) -> Geometry:
    geometry = Geometry((1,) * len(_INDICES))
    geometry.registers = registers
    return geometry


def _registers(indices: list[Affine], sizes: Sizes) -> dict[str, Affine]:
    registers = dict(zip(_INDICES, indices, strict=True))
    for name, size in zip(_INDICES, sizes, strict=True):
        registers[f"%n{name[1:]}"] = Affine(size)
    return registers | {"WARP_SZ": Affine(_WARP), "%laneid": unknown(0, _WARP - 1)}
