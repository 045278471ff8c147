"""The bytes of a launch's arguments, as a kernel loads them."""

from typing import NamedTuple

from .boxes import Range
from .geometry import Sizes
from .opcodes import Space
from .state import POINTER_SIZE
from .values import NEAR_NULL, Affine, Region, origins_of, start_of, unknown

_KNOWN_ALIGNMENT = 256
"""Of a pointer, only the lowest byte is looked at. Kernels test it to choose wider accesses."""


class Launch(NamedTuple):
    sizes: Sizes
    arguments: bytes
    """One after the other, each padded to a multiple of the size of a pointer."""
    pointers: tuple[int, ...]
    """Where in those there is an address of known memory."""


class Arguments:
    def __init__(self, launch: Launch, knows_numbers: bool) -> None:
        """Without `knows_numbers`, it tells only which words are pointers, and which are 0."""
        self._bytes, self._knows_numbers = launch.arguments, knows_numbers
        self._starts = {
            place: start_of(Region(Space.GLOBAL, place, _KNOWN_ALIGNMENT if knows_numbers else 1))
            for place in launch.pointers
        }
        self.used = 0
        """A mask of the bits that have mattered."""

    def load(self, starts: Range, size: int) -> Affine:
        """At some place in a range."""
        start, end = max(starts[0], 0), min(starts[1] + size, len(self._bytes))
        words = range(start - start % POINTER_SIZE, end, POINTER_SIZE)
        if end - start != size or starts[0] != starts[1]:
            are_pointers = size == POINTER_SIZE and not self._starts.keys().isdisjoint(words)
            alternatives = map(self._word, words) if are_pointers else ()
            return unknown(origins=origins_of(alternatives))
        if size == POINTER_SIZE and start in self._starts:
            return self._word(start)
        return self._number(start, size) if self._starts.keys().isdisjoint(words) else unknown()

    def offset_in(self, memory: Region) -> int:
        """Of an argument, from the start that stands for it."""
        return self._bytes[int(memory.name)] % memory.alignment

    def distance(self, value: Affine) -> Affine:
        """Without its pointers if they cancel, as the two ends of a range do."""
        starts = {
            variable: variable.start_of.name
            for variable in value.terms
            if variable.start_of and isinstance(variable.start_of.name, int)
        }
        result, used = value, 0
        for variable, place in starts.items() if self._knows_numbers else ():
            address = int.from_bytes(self._bytes[place : place + POINTER_SIZE], "little")
            result = result.replaced(variable, Affine(address // _KNOWN_ALIGNMENT))
            used |= _bits(place, POINTER_SIZE)
        if abs(result.constant) >= NEAR_NULL:
            return value
        self.used |= used
        return result

    def _word(self, start: int) -> Affine:
        if start not in self._starts:
            return self._number(start, POINTER_SIZE)
        return self._starts[start] + self._lowest_byte(start)

    def _number(self, start: int, size: int) -> Affine:
        number = int.from_bytes(self._bytes[start : start + size], "little")
        if not self._knows_numbers and (number or size != POINTER_SIZE or start % size):
            return unknown()
        self.used |= _bits(start, size)
        return Affine(number).wrapped(8 * size)

    def _lowest_byte(self, start: int) -> int:
        self.used |= _bits(start, 1)
        return self._bytes[start] if self._knows_numbers else 0


def _bits(start: int, size: int) -> int:
    return (1 << 8 * size) - 1 << 8 * start
