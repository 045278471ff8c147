"""PTX's integer instructions on affine values. A result that is not affine is an unknown number."""

import operator
from collections.abc import Callable
from math import gcd

from .boxes import Boxes, Range, divide, range_of
from .geometry import Geometry, NeedsDigitError
from .opcodes import Opcode, Space, Type
from .values import (
    SHARED,
    Affine,
    AtLeastZero,
    Both,
    Condition,
    Not,
    Value,
    Variable,
    either,
    of,
    origins_of,
    size_of,
    start_of,
    unknown,
    unknown_condition,
)

Remainders = dict[tuple[Affine, int], Affine]
"""The unknown ones, by dividend and divisor, so that two divisions of one value agree."""

_MOST_QUOTIENTS = 4
_MOST_TERMS = 24
_LARGEST_CONDITION = 64
_BITWISE: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_LEAST_DIFFERENCES = {"ge": 0, "hs": 0, "gt": 1, "hi": 1}
_NEGATIONS = {"lt": "ge", "lo": "hs", "le": "gt", "ls": "hi", "ne": "eq"}


class NeedsCasesError(Exception):
    """The instruction is to be run again for each of these sets of threads."""

    def __init__(self, *cases: Boxes) -> None:
        self.cases = cases


def limits_of(kind: Type) -> Range:
    low = -(1 << kind.bits - 1) if kind.is_signed else 0
    return low, low + (1 << kind.bits) - 1


def one_of(alternatives: list[tuple[Value, Boxes]]) -> Value:
    """A value that stands for each of these, in its own threads."""
    values = [value for value, _ in alternatives]
    if all(value == values[0] for value in values):
        return values[0]
    numbers = [(value, boxes) for value, boxes in alternatives if isinstance(value, Affine)]
    if len(numbers) < len(values):
        return unknown_condition()
    first, *others = (value for value, _ in numbers)
    shared = first.terms.items() & others[0].terms.items()
    common = Affine(0, dict(shared.intersection(*(other.terms.items() for other in others))))
    lows, highs = zip(*(range_of(value - common, boxes) for value, boxes in numbers), strict=True)
    return common + unknown(min(lows), max(highs), origins_of(one - common for one, _ in numbers))


def as_condition(value: Value) -> Condition:
    if isinstance(value, Affine):
        return unknown_condition() if value.terms else bool(value.constant & 1)
    return value


def as_number(value: Value) -> Affine:
    return value if isinstance(value, Affine) else unknown()


class Arithmetic:
    """For one set of threads."""

    def __init__(
        self,
        boxes: Boxes,
        may_divide: bool,
        geometry: Geometry,
        remainders: Remainders,
        distance: Callable[[Affine], Affine],
    ) -> None:
        self._distance = distance
        self._boxes, self._may_divide = boxes, may_divide
        self._geometry, self._remainders = geometry, remainders

    def result(self, opcode: Opcode, operands: list[Value]) -> Value:
        """Any result that is narrower than its register is left for `exactly` to extend."""
        name, kind = opcode.name, opcode.types[-1] if opcode.types else Type(1, False, True)
        if name == "isspacep" and operands:
            spaces = {memory.space for memory in as_number(operands[0]).origins}
            is_known = spaces in ({Space.GLOBAL}, {Space.SHARED}, {Space.LOCAL})
            return opcode.space in spaces if is_known else unknown_condition()
        if kind.bits == 1:
            condition = _logic(name, list(map(as_condition, operands)))
            return condition if size_of(condition) <= _LARGEST_CONDITION else unknown_condition()
        if name == "selp" and len(operands) == 3:
            return self.select(as_condition(operands[2]), *map(as_number, operands[:2]))
        numbers = list(map(as_number, operands))
        if name == "setp":
            return self._compare(opcode, *numbers) if len(numbers) == 2 else unknown_condition()
        bits = opcode.types[0].bits * (2 if "wide" in opcode.modifiers else 1)
        value = self._number(opcode, kind, numbers).wrapped(bits)
        if len(value.terms) > _MOST_TERMS:
            return unknown(*self._range(value), value.origins)
        return value

    def _number(self, opcode: Opcode, kind: Type, numbers: list[Affine]) -> Affine:
        match opcode.name, numbers:
            case "mov", [value]:
                return value
            case "add", [first, second]:
                return self.tightened(first + second)
            case "sub", [first, second]:
                return self.tightened(first - second)
            case "neg" | "not" as name, [value]:
                return value * -1 - (name == "not")
            case "mul" | "mad", [first, second, *added]:
                return self.tightened(sum(added, self._multiply(opcode, first, second)))
            case "cvt", [value] if opcode.types[0].bits < kind.bits:
                return self._distance(value)
            case "cvt", [value]:
                return self.exactly(value, kind) if opcode.types[0].bits > kind.bits else value
            case "cvta" | "mapa" as name, [value, *_]:
                return start_of(SHARED) if opcode.space is Space.SHARED or name == "mapa" else value
            case "and" | "or" | "xor" as name, [first, second]:
                return self._bitwise(name, first, second, kind.bits)
        return self._by_cases(opcode.name, kind, numbers)

    def _by_cases(self, name: str, kind: Type, numbers: list[Affine]) -> Affine:
        """The instructions whose result is affine at best for a part of the threads."""
        match name, numbers:
            case "shl" | "shr", [value, distance]:
                return self._shift(name, value, distance, kind)
            case "div" | "rem", [first, second]:
                pair = self._divide_to_zero(self.exactly(first, kind), self.exactly(second, kind))
                return pair[name == "rem"]
            case "min" | "max", [first, second]:
                return self._extreme(name, self.exactly(first, kind), self.exactly(second, kind))
            case "abs", [value]:
                value = self.exactly(value, kind)
                return self._extreme("max", value, value * -1)
            case "bfe", [value, start, size] if not kind.is_signed and _fits(start, size, kind):
                return self.field(value, start.constant, size.constant)
            case "bfi", [part, value, start, size] if _fits(start, size, kind):
                mask = (1 << size.constant) - 1 << start.constant
                inserted = self._remainder(part, 1 << size.constant) * (1 << start.constant)
                return value - self._masked(value, mask, kind.bits) + inserted
            case "mov", [*parts] if parts:
                part_kind = Type(max(kind.bits // len(parts), 1), False, True)
                shifted = (
                    self.exactly(part, part_kind) * (1 << place * part_kind.bits)
                    for place, part in enumerate(parts)
                )
                return self.tightened(sum(shifted, Affine(0)))
        return unknown()

    def exactly(self, value: Affine, kind: Type) -> Affine:
        """The number that a register's low bits mean, in that type."""
        least, most = limits_of(kind)
        low, high = self._range(value)
        if least <= low and high <= most:
            return value
        low, high = self._range(self._distance(value))
        if least <= low and high <= most:
            return value  # Added to one of its pointers, it must still lead to the other's memory.
        reduced = self._remainder(value - least, 1 << kind.bits) + least
        if origins := value.origins - reduced.origins if kind.bits == 64 else None:
            return unknown(least, most, origins)
        return reduced

    def select(self, condition: Condition, first: Affine, second: Affine) -> Affine:
        holding, failing, is_exact = divide(self._boxes, condition)
        if not (holding and failing):
            return first if holding else second
        if is_exact and self._may_divide and first != second:
            raise NeedsCasesError(holding, failing)
        return as_number(one_of([(first, holding), (second, failing)]))

    def divided(self, value: Affine, divisor: int) -> tuple[Affine, Affine]:
        """The quotient, rounded down, and the remainder. The divisor is positive."""
        terms = value.terms.items()
        whole = Affine(0, {one: weight // divisor for one, weight in terms if not weight % divisor})
        rest = value - whole * divisor
        low, high = self._range(rest)
        least, most = low // divisor, high // divisor
        if least == most:
            return whole + least, rest - least * divisor
        if most - least > 1:
            self._cut_digit(rest, divisor)
        if most - least < _MOST_QUOTIENTS and self._may_divide:
            above, below, is_exact = divide(self._boxes, AtLeastZero(rest - most * divisor))
            if is_exact and above and below:
                raise NeedsCasesError(above, below)
        unit = gcd(divisor, *rest.terms.values())
        remainder = self._remainders.setdefault(
            (rest, divisor), unknown(0, divisor // unit - 1) * unit + rest.constant % unit
        )
        quotient = Variable(least, most, origins=rest.origins, multiple=(divisor, rest - remainder))
        return whole + of(quotient), remainder

    def field(self, value: Affine, start: int, bits: int) -> Affine:
        return self.divided(self._remainder(value, 1 << start + bits), 1 << start)[0]

    def tightened(self, value: Affine) -> Affine:
        """A quotient times its divisor is the dividend less the remainder, which may cancel."""
        for variable in list(value.terms):
            weight = value.terms.get(variable, 0)
            if variable.multiple and weight and not weight % variable.multiple[0]:
                divisor, product = variable.multiple
                other = value.replaced(variable, Affine(0)) + product * (weight // divisor)
                (low, high), (least, most) = self._range(other), self._range(value)
                value = other if variable.origins or high - low <= most - least else value
        return value

    def _range(self, value: Affine) -> Range:
        return range_of(value, self._boxes)

    def _constant(self, value: Affine) -> int | None:
        low, high = self._range(value)
        return low if low == high else None

    def _remainder(self, value: Affine, divisor: int) -> Affine:
        return self.divided(value, divisor)[1]

    def _cut_digit(self, value: Affine, divisor: int) -> None:
        """Has an index taken apart, if the rest of the value is then less than the divisor."""
        for variable, weight in value.terms.items():
            radix, rest = divmod(divisor, abs(weight))
            if variable.axis is None or rest or not self._geometry.can_cut(variable.axis, radix):
                continue
            low, high = self._range(value.replaced(variable, Affine(0)))
            if high - low < abs(weight):
                raise NeedsDigitError(variable.axis, radix)

    def _compare(self, opcode: Opcode, first: Affine, second: Affine) -> Condition:
        kind, relations = opcode.types[-1], opcode.modifiers
        negated = {_NEGATIONS[word] for word in relations if word in _NEGATIONS}
        if "eq" in relations or "eq" in negated:
            difference = self.exactly(self._distance(first - second), kind._replace(is_signed=True))
            holds: Condition = Both(AtLeastZero(difference), AtLeastZero(difference * -1))
        elif known := (negated or relations) & _LEAST_DIFFERENCES.keys():
            difference = self._distance(self.exactly(first, kind) - self.exactly(second, kind))
            holds = AtLeastZero(difference - _LEAST_DIFFERENCES[min(known)])
        else:
            return unknown_condition()
        return Not(holds) if negated else holds

    def _multiply(self, opcode: Opcode, first: Affine, second: Affine) -> Affine:
        kind = opcode.types[-1]
        if "lo" in opcode.modifiers:
            return self._product(first, second, kind.bits)
        product = self._product(self.exactly(first, kind), self.exactly(second, kind), 256)
        return self.divided(product, 1 << kind.bits)[0] if "hi" in opcode.modifiers else product

    def _product(self, first: Affine, second: Affine, bits: int) -> Affine:
        for value, other in ((first, second), (second, first)):
            if (factor := self._constant(other)) is not None:
                return value * factor
        corners = [one * other for one in self._range(first) for other in self._range(second)]
        low, high = min(corners), max(corners)
        return unknown(low, high) if max(-low, high) < 1 << bits else _any_number(bits)

    def _shift(self, name: str, value: Affine, distance: Affine, kind: Type) -> Affine:
        count = self._constant(self.exactly(distance, Type(32, False, True)))
        if name == "shl":
            if count is None:
                return _any_number(kind.bits)
            return value * (1 << min(count, kind.bits))
        value = self.exactly(value, kind)
        if count is None:
            low, high = self._range(value)
            return unknown(min(low, 0), max(high, 0))
        return self.divided(value, 1 << min(count, kind.bits))[0]

    def _divide_to_zero(self, value: Affine, divisor: Affine) -> tuple[Affine, Affine]:
        (low, high), (least, most) = self._range(value), self._range(divisor)
        if least <= 0 <= most:
            return unknown(), unknown()
        if least == most > 0 and (
            low >= 0 or not gcd(value.constant, *value.terms.values()) % least
        ):
            return self.divided(value, least)
        if least == most > 0 and high <= 0:
            quotient, remainder = self.divided(value * -1, least)
            return quotient * -1, remainder * -1
        smallest, largest = sorted((abs(least), abs(most)))
        reach = max(-low, high) // smallest
        quotient = unknown(0 if low >= 0 and least > 0 else -reach, reach)
        return quotient, unknown(max(min(low, 0), 1 - largest), min(max(high, 0), largest - 1))

    def _extreme(self, name: str, first: Affine, second: Affine) -> Affine:
        pair = (first, second) if name == "max" else (second, first)
        result = self.select(AtLeastZero(self._distance(first - second)), *pair)
        if result in pair or result.origins:
            return result
        lows, highs = zip(self._range(first), self._range(second), strict=True)
        return unknown(max(lows), max(highs)) if name == "max" else unknown(min(lows), min(highs))

    def _bitwise(self, name: str, first: Affine, second: Affine, bits: int) -> Affine:
        for value, other in ((first, second), (second, first)):
            if (constant := self._constant(other)) is None:
                continue
            if (own := self._constant(value)) is not None:
                return Affine(_BITWISE[name](own, constant))
            if name == "and":
                return self._masked(value, constant % (1 << bits), bits)
            unit = _lowest_bit(gcd(*value.terms.values()))
            if 0 <= constant < unit:
                return Affine(_BITWISE[name](value.constant, constant), value.terms)
        for value, other in ((first, second), (second, first)):
            low, high = self._range(other)
            if low >= 0 and high < _lowest_bit(gcd(value.constant, *value.terms.values())):
                return Affine(0) if name == "and" else value + other
        return self._unknown_bits(name, first, second, bits)

    def _unknown_bits(self, name: str, first: Affine, second: Affine, bits: int) -> Affine:
        """The bits below all their terms are still known, as for a test of two pointers."""
        lows, highs = zip(self._range(first), self._range(second), strict=True)
        least, most = limits_of(Type(bits, True, True))
        if name == "and" and max(lows) >= 0:
            least, most = 0, min(high for low, high in zip(lows, highs, strict=True) if low >= 0)
        elif min(lows) >= 0:
            least, most = 0, (1 << max(highs).bit_length()) - 1
        unit = _lowest_bit(gcd(*first.terms.values(), *second.terms.values()))
        low_bits = _BITWISE[name](first.constant, second.constant) % unit
        return unknown(least // unit, most // unit) * unit + low_bits

    def _masked(self, value: Affine, mask: int, bits: int) -> Affine:
        lowest = _lowest_bit(mask)
        above = mask + lowest
        if not mask or above != _lowest_bit(above):  # Its bits are not in one run.
            return unknown(0, mask)
        upper = value if above >> bits else self._remainder(value, above)
        return self.tightened(self.divided(upper, lowest)[0] * lowest)


def _logic(name: str, conditions: list[Condition]) -> Condition:
    match name, conditions:
        case "mov", [condition]:
            return condition
        case "not", [condition]:
            return Not(condition)
        case "and", [first, second]:
            return Both(first, second)
        case "or", [first, second]:
            return either(first, second)
        case "xor", [first, second]:
            return either(Both(first, Not(second)), Both(Not(first), second))
    return unknown_condition()


def _fits(start: Affine, size: Affine, kind: Type) -> bool:
    """Whether a bit field is known, and lies within its register."""
    is_known = not (start.terms or size.terms) and min(start.constant, size.constant) >= 0
    return is_known and start.constant + size.constant <= kind.bits


def _any_number(bits: int) -> Affine:
    return unknown(*limits_of(Type(bits, True, True)))


def _lowest_bit(number: int) -> int:
    return number & -number
