"""The values of registers, for many threads at once.

An integer is a constant plus multiples of variables, and stands for its remainder by the width of
its register. A variable is an index that takes every value of its range, the address at which some
memory starts, or an unknown number within a range.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .opcodes import Space


class Region(NamedTuple):
    """What a pointer points into."""

    space: Space
    name: str | int
    """A variable's name, or the place of a pointer among the launch's arguments."""
    alignment: int = 1


STRAY = Region(Space.GENERIC, "")
"""Where a pointer leads that comes from no argument and no variable."""
SHARED = Region(Space.SHARED, "")
NO_ORIGINS: frozenset[Region] = frozenset()
NEAR_NULL = 1 << 32
"""No memory lies at a smaller address."""


@dataclass(eq=False, slots=True)
class Variable:
    low: int = 0
    high: int = 0
    axis: int | None = None
    """For an index, which of a box's ranges it takes."""
    start_of: Region | None = None
    """The address of that memory is this variable times its alignment."""
    origins: frozenset[Region] = NO_ORIGINS
    """The memory that it may point into."""
    multiple: "tuple[int, Affine] | None" = None
    """For a quotient: its divisor, and what its product with that is."""


class Affine:
    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: dict[Variable, int] | None = None) -> None:
        self.constant = constant
        self.terms = terms or {}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Affine)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        terms = self.terms | other.terms
        for variable in self.terms.keys() & other.terms.keys():
            terms[variable] += self.terms[variable]
            if not terms[variable]:
                del terms[variable]
        return Affine(self.constant + other.constant, terms)

    def __sub__(self, other: "Affine | int") -> "Affine":
        return self + other * -1

    def __mul__(self, factor: int) -> "Affine":
        terms = {variable: weight * factor for variable, weight in self.terms.items() if factor}
        return Affine(self.constant * factor, terms)

    def replaced(self, variable: Variable, value: "Affine") -> "Affine":
        weight = self.terms.get(variable, 0)
        return self + (value - of(variable)) * weight if weight else self

    def wrapped(self, bits: int) -> "Affine":
        """The same in a register of that width, with the numbers that are nearest to 0."""
        half = 1 << bits - 1
        if -half <= self.constant < half and all(-half <= n < half for n in self.terms.values()):
            return self
        terms = {one: (weight + half) % (2 * half) - half for one, weight in self.terms.items()}
        constant = (self.constant + half) % (2 * half) - half
        return Affine(constant, {one: weight for one, weight in terms.items() if weight})

    @property
    def origins(self) -> frozenset[Region]:
        return NO_ORIGINS.union(*(variable.origins for variable in self.terms))


class AtLeastZero(NamedTuple):
    value: Affine


class Not(NamedTuple):
    negated: "Condition"


class Both(NamedTuple):
    first: "Condition"
    second: "Condition"


Condition = bool | AtLeastZero | Not | Both
Value = Affine | Condition


def of(variable: Variable) -> Affine:
    return Affine(0, {variable: 1})


def unknown(
    low: int = -(1 << 63), high: int = (1 << 63) - 1, origins: frozenset[Region] = NO_ORIGINS
) -> Affine:
    return Affine(low) if low == high else of(Variable(low, high, origins=origins))


def unknown_condition() -> AtLeastZero:
    return AtLeastZero(unknown(-1, 0))


def start_of(memory: Region) -> Affine:
    units = NEAR_NULL // memory.alignment, (1 << 60) // memory.alignment
    return of(Variable(*units, None, memory, frozenset([memory]))) * memory.alignment


def either(first: Condition, second: Condition) -> Condition:
    return Not(Both(Not(first), Not(second)))


def size_of(condition: Condition) -> int:
    if isinstance(condition, Not):
        return 1 + size_of(condition.negated)
    if isinstance(condition, Both):
        return 1 + size_of(condition.first) + size_of(condition.second)
    return 1


def origins_of(alternatives: Iterable[Value]) -> frozenset[Region]:
    """Of a value that is one of these. Beside a pointer, any number but null may be one too."""
    numbers = [one for one in alternatives if isinstance(one, Affine)]
    origins = [one.origins for one in numbers if one.terms or abs(one.constant) >= NEAR_NULL]
    if not any(origins):
        return NO_ORIGINS
    return NO_ORIGINS.union(*(one or {STRAY} for one in origins))
