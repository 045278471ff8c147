"""Runs PTX one thread at a time on concrete numbers, and logs the global bytes that it touches.

It shares no code with the analysis, and knows only what `random_ptx` writes.
"""

import operator
import re
from collections import defaultdict
from itertools import product
from typing import NamedTuple

LOCAL, PARAMETERS = 1 << 33, 1 << 34
"""The addresses of the variables `depot` and `args`."""
MOST_STEPS = 30_000

_WIDTHS = {"%h": 16, "%r": 32, "%d": 64, "%p": 1}
_PLAIN = {
    "mov": lambda value: value,
    "cvt": lambda value: value,
    "cvta": lambda value: value,
    "add": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
    "not": operator.invert,
    "abs": abs,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "selp": lambda first, second, condition: first if condition else second,
}


class UndefinedError(Exception):
    """The kernel divides by 0, or runs for too long."""


class Statement(NamedTuple):
    guard: str
    words: list[str]
    operands: list[str]
    types: list[tuple[int, bool]]
    """The width of each, and whether it is signed."""


def _as(number, bits, is_signed=False):
    number &= (1 << bits) - 1
    return number - (1 << bits) if is_signed and number >> bits - 1 else number


def _quotient(first, second):
    if not second:
        raise UndefinedError
    return abs(first) // abs(second) * (1 if (first < 0) == (second < 0) else -1)


def _computed(words, raw, bits, is_signed):
    numbers = [_as(one, bits, is_signed) for one in raw]
    match words[0], *numbers:
        case "setp", first, second:
            return getattr(operator, words[1])(first, second)
        case "mul" | "mad", first, second, *_:
            return (first * second >> (bits if "hi" in words else 0)) + sum(raw[2:])
        case "div", first, second:
            return _quotient(first, second)
        case "rem", first, second:
            return first - second * _quotient(first, second)
        case "shl", value, _:
            return value << min(_as(raw[1], 32), bits)
        case "shr", value, _:
            return value >> min(_as(raw[1], 32), bits)
        case "bfe", value, start, size:
            return _as(value >> start, size, is_signed)
        case "bfi", part, value, start, size:
            mask = (1 << size) - 1 << start
            return value & ~mask | part << start & mask
        case "mov", low, high:
            return _as(high, bits // 2) << bits // 2 | _as(low, bits // 2)
    return _PLAIN[words[0]](*numbers)


class Machine:
    def __init__(self, lines):
        self._code, self._labels = [], {}
        for line in lines:
            if line.endswith(":"):
                self._labels[line[:-1]] = len(self._code)
                continue
            guard, opcode, rest = re.fullmatch(r"(?:@(\S+) )?([\w.]+) ?(.*);", line).groups()
            kinds = re.findall(r"\.([bsu])(\d+)", opcode.replace(".pred", ".b1"))
            types = [(int(bits), kind == "s") for kind, bits in kinds]
            self._code.append(Statement(guard, opcode.split("."), rest.split(", "), types))

    def touched(self, sizes, arguments, data):
        """The addresses that `ld` reads and that `st` writes. `data` gives each number loaded."""
        self._touched, self._steps, self._data = {"ld": set(), "st": set()}, 0, data
        names = [f"{index}.{axis}" for index in ("ctaid", "tid") for axis in "xyz"]
        for indices in product(*map(range, sizes)):
            self._memory = defaultdict(int, enumerate(arguments, PARAMETERS))
            self._registers = {"depot": LOCAL, "args": PARAMETERS}
            for name, index, size in zip(names, indices, sizes, strict=True):
                self._registers |= {f"%{name}": index, f"%n{name}": size}
            self._run_thread()
        return self._touched

    def _run_thread(self):
        place = 0
        while True:
            guard, words, operands, types = self._code[place]
            place, self._steps = place + 1, self._steps + 1
            if self._steps > MOST_STEPS:
                raise UndefinedError
            if guard and self._registers[guard.lstrip("!")] == (guard[0] == "!"):
                continue
            if words[0] == "ret":
                return
            if words[0] == "bra":
                place = self._labels[operands[0]]
            elif words[0] in ("ld", "st"):
                self._access(words, operands, *types[0])
            else:
                self._compute(words, operands, types)

    def _value(self, operand):
        return self._registers[operand] if operand in self._registers else int(operand)

    def _set(self, register, number):
        self._registers[register] = _as(number, _WIDTHS[register[:2]])

    def _compute(self, words, operands, types):
        if operands[0][0] == "{":
            whole = self._value(operands[2])
            self._set(operands[0][1:], whole)
            self._set(operands[1][:-1], whole >> types[0][0] // 2)
            return
        result = _computed(
            words, [self._value(one.strip("{}")) for one in operands[1:]], *types[-1]
        )
        self._set(operands[0], _as(result, *types[0]) if words[0] == "cvt" else result)

    def _access(self, words, operands, bits, is_signed):
        register, address = operands if words[0] == "ld" else operands[::-1]
        start = _as(sum(map(self._value, address[1:-1].split("+"))), 64)
        places = range(start, start + bits // 8)
        if start >= 2 * PARAMETERS:
            self._touched[words[0]].update(places)
            number = self._data()
        elif words[0] == "st":
            stored = _as(self._value(register), bits).to_bytes(bits // 8, "little")
            self._memory.update(zip(places, stored, strict=True))
        else:
            number = int.from_bytes(bytes(self._memory[one] for one in places), "little")
        if words[0] == "ld":
            self._set(register, _as(number, bits, is_signed))
