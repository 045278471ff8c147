"""Random PTX, whose analysis is compared with what its threads touch on `ptx_machine`.

`python -m support.random_ptx FIRST COUNT` tries more seeds than the tests do.
"""

import struct
import sys
from collections import Counter
from contextlib import suppress
from random import Random

from hazard_trace.tracer.kernels.kernel import Kernel, Launch, PtxModule
from hazard_trace.tracer.trace.events import Mode
from support.ptx_machine import Machine, UndefinedError

ADDRESS = 0x7F00_0000_0000
REACH = 1 << 20
"""How far each allocation goes on both sides of its pointer. Other accesses are not compared."""

_EDGES = [-1, -4, 255, 256, 32767, 65535, -32768, 2**31 - 1, -(2**31), 2**31 - 9, 2**30, -256]
_SMALL = [0, 1, 1, 2, 2, 3, 4, 4, 5, 7, 8, 12, 15, 16, 31, 32]
_REGISTERS = {16: ["%h0", "%h1"], 32: ["%r0", "%r1", "%r2", "%r3"], 64: ["%d0", "%d1"]}
_POINTERS = ["%d4", "%d5"]
_DEEPEST = 2

PROLOGUE = """\
ld.param.u64 %d4, [args];
ld.param.u64 %d5, [args+8];
ld.param.u32 %r2, [args+16];
mov.u32 %r1, %tid.x;
mad.lo.s32 %r0, %ctaid.x, %ntid.x, %r1;"""
"""Leaves the pointers in %d4 and %d5, the first number in %r2, and the thread's index in %r0."""

_SETUP = """\
ld.param.u64 %d6, [args+32];
ld.param.u32 %r3, [args+20];
ld.param.u64 %d1, [args+24];
cvt.u64.u32 %d0, %r0;
cvt.u16.u32 %h0, %r0;
mov.u16 %h1, 3;
setp.lt.s32 %p0, %r0, %r2;
setp.eq.s32 %p1, %r1, 0;
mov.u64 %d7, depot;
st.local.u64 [%d7], %d0;
st.local.u64 [%d7+8], %d1;
st.local.u64 [%d7+16], %d4;"""


def module_of(body, rest=""):
    """With a kernel `k` that takes two pointers and 24 more bytes."""
    return f""".version 8.0
.target sm_75
.address_size 64
{rest}
.visible .entry k(.param .align 8 .b8 args[40])
{{
.reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<99>; .reg .b64 %d<99>;
.local .align 8 .b8 depot[24];
{body}
}}"""


def launch_of(sizes=(2, 1, 1, 8, 1, 1), x=ADDRESS, y=2 * ADDRESS, numbers=(0, 0, 0), end=0):
    """`end` is a pointer too if it is a multiple of 8. Otherwise it lies just behind its memory."""
    arguments = struct.pack("<QQiiqQ", x, y, *numbers, end)
    return Launch(sizes, arguments, (0, 8, 32) if end and not end % 8 else (0, 8))


class Writer:
    """Only `is_wild` kernels have negative or overflowing numbers in most places."""

    def __init__(self, random):
        self._random, self._pick = random, random.choice
        self._is_wild = random.random() < 0.5
        self._labels, self._latest = 0, "%r0"
        self.lines = [*PROLOGUE.splitlines(), *_SETUP.splitlines()]
        self._statements(random.randint(2, 9), [])
        self._access()
        self._add("ret")

    def _add(self, opcode, *operands):
        if operands and operands[0] in _REGISTERS[32]:
            self._latest = operands[0]
        self.lines.append(f"{opcode} {', '.join(map(str, operands))}".strip() + ";")

    def _label(self):
        self._labels += 1
        return f"L{self._labels}"

    def _register(self, bits=32):
        return self._pick(_REGISTERS[bits])

    def _index(self):
        """Mostly the register that was set last, so that its value shows."""
        return self._pick([self._latest, self._latest, self._register()])

    def _constant(self):
        return self._pick(_EDGES if self._is_wild and self._random.random() < 0.3 else _SMALL)

    def _operand(self, bits=32):
        return self._pick([self._register(bits), self._constant(), self._constant()])

    def _predicate(self):
        return self._pick(["%p0", "%p1"])

    def _guard(self):
        return f"@{self._pick(['', '!'])}{self._predicate()} "

    def _type(self, bits):
        return f"{self._pick('su')}{bits}"

    def _statements(self, count, loops):
        """`loops` has the labels to which `break` and `continue` may go."""
        simple = [self._arithmetic] * 5 + [self._conversion, self._comparison, self._local]
        simple += [self._access] * 3 + [self._load, self._pointer, self._guarded]
        for _ in range(count):
            if self._random.random() < 0.25 and len(loops) < 2 * _DEEPEST:
                self._pick([self._branch, self._loop, self._loop, self._jump])(loops)
            else:
                self._pick(simple)()

    def _arithmetic(self):
        bits = self._pick([16, 32, 32, 32, 32, 64])
        target, first, second = self._register(bits), self._register(bits), self._operand(bits)
        kind, start = self._type(bits), self._random.randint(0, 5)
        field = start, self._random.randint(1, 8)
        name = self._pick(["add", "add", "sub", "mul.lo", "mul.hi", "div", "rem", "min", "max"])
        choices = [
            *[(f"{name}.{kind}", target, first, second)] * 6,
            *[(f"{self._pick(['and', 'and', 'or', 'xor'])}.b{bits}", target, first, second)] * 2,
            (f"mad.lo.{kind}", target, first, second, self._operand(bits)),
            (f"shl.b{bits}", target, first, self._pick([start, self._operand()])),
            (f"shr.{kind}", target, first, self._pick([start, self._operand()])),
            (f"{self._pick(['neg.s', 'abs.s', 'not.b'])}{bits}", target, first),
            (f"selp.b{bits}", target, first, second, self._predicate()),
            (f"bfe.{self._type(32)}", self._register(), self._register(), *field),
            ("bfi.b32", self._register(), self._register(), self._operand(), *field),
            ("mov.u32", self._register(), self._pick(["%tid.y", "%ctaid.x", "%tid.x", "%ctaid.y"])),
        ]
        self._add(*self._pick(choices))

    def _conversion(self):
        first, second = self._pick([16, 32, 64]), self._pick([16, 32, 64])
        kinds = (self._type(self._pick([8, bits, bits, bits // 2])) for bits in (first, second))
        whole, half = self._pick([(64, 32), (32, 16)])
        halves = "{" + ", ".join(self._random.sample(_REGISTERS[half], 2)) + "}"
        factors = self._register(half), self._operand(half)
        choices = [
            *[("cvt." + ".".join(kinds), self._register(first), self._register(second))] * 3,
            (f"mov.b{whole}", self._register(whole), halves),
            (f"mov.b{whole}", halves, self._register(whole)),
            (f"mad.wide.{self._type(half)}", self._register(whole), *factors, self._operand(whole)),
        ]
        self._add(*self._pick(choices))

    def _comparison(self):
        bits = self._pick([16, 32, 32, 32, 64])
        relation = self._pick(["lt", "le", "gt", "ge", "eq", "ne"])
        operands = self._register(bits), self._operand(bits)
        if self._random.random() < 0.1:
            bits, operands = 64, (self._pick(_POINTERS), self._pick([*_POINTERS, "%d6", 0]))
        self._add(f"setp.{relation}.{self._type(bits)}", self._predicate(), *operands)
        if self._random.random() < 0.3:
            self._add(f"{self._pick(['and', 'or', 'xor'])}.pred", self._predicate(), "%p0", "%p1")

    def _guarded(self):
        start = len(self.lines)
        self._pick([self._arithmetic, self._conversion, self._pointer, self._access])()
        if len(self.lines) > start:
            self.lines[-1] = self._guard() + self.lines[-1]

    def _address(self):
        self._add(f"mul.wide.{self._type(32)}", "%d8", self._index(), self._pick([1, 4, 4, 8]))
        self._add("add.s64", "%d8", self._pick(_POINTERS), self._pick(["%d8"] * 6 + ["%d0", 0]))
        # Far apart, one access cannot cover for a wrong claim about another.
        return f"[%d8+{self._pick([0, 4, -4, *[4096 * len(self.lines)] * 6])}]"

    def _access(self):
        address, kind = self._address(), self._pick(["u8", "u32", "u32", "u64"])
        stores = self._random.random() < 0.7
        operands = (address, "%d0") if stores else ("%d9", address)
        self._add(f"{'st' if stores else 'ld'}{self._pick(['', '.global'])}.{kind}", *operands)

    def _load(self):
        kind = self._pick(["u8", "u8", "s8", "u32"])
        self._add(f"ld.global.{kind}", self._register(), self._address())

    def _pointer(self):
        target, source = self._pick(_POINTERS), self._pick(_POINTERS)
        choices = [
            *[[("add.s64", target, target, self._pick([4, 16, 64, "%d0"]))]] * 3,
            [("selp.b64", target, *_POINTERS, self._predicate())],
            [("st.local.u64", "[%d7+16]", source)],
            [("ld.local.u64", target, "[%d7+16]")],
            [("add.s64", target, source, 15), ("and.b64", target, target, -16)],
            [("sub.s64", "%d8", "%d6", "%d4"), ("shr.s64", "%d1", "%d8", 2)],
            [("mov.b64", "{%r8, %r9}", source), ("mov.b64", target, "{%r8, %r9}")],
        ]
        for instruction in self._pick(choices):
            self._add(*instruction)

    def _local(self):
        self._local_access("st")
        if self._random.random() < 0.7:
            self._local_access("ld")
            self._access()

    def _local_access(self, name):
        bits = self._pick([8, 16, 32, 32, 64])
        register = self._register(self._pick([max(bits, 16), max(bits, 32)]))
        space, address = ".local", f"[%d7+{self._random.randrange(0, 16, bits // 8)}]"
        if self._random.random() < 0.3:
            self._add("and.b64", "%d8", self._register(64), 16 - bits // 8)
            self._add("add.s64", "%d8", "%d8", "%d7")
            self._add("cvta.local.u64", "%d8", "%d8")
            space, address = "", "[%d8]"
        operands = (register, address) if name == "ld" else (address, register)
        self._add(f"{name}{space}.{self._type(bits)}", *operands)

    def _branch(self, loops):
        other, end = self._label(), self._label()
        self._comparison()
        self._add(self._guard() + "bra", other)
        self._statements(self._random.randint(1, 3), loops)
        self._add("bra", end)
        self.lines.append(f"{other}:")
        self._statements(self._random.randint(0, 2), loops)
        self.lines.append(f"{end}:")

    def _jump(self, loops):
        self._comparison()
        if self._random.random() < 0.4:
            self._add("ld.global.u8", "%r9", self._address())
            self._add("setp.eq.u32", self._predicate(), "%r9", 0)
        self._add(self._guard() + ("bra" if loops else "ret"), *(loops and [self._pick(loops)]))

    def _loop(self, loops):
        head, following, end = self._label(), self._label(), self._label()
        counter, limit = f"%r{10 + len(loops)}", f"%r{11 + len(loops)}"
        ends = [
            self._pick([0, 1, "%r0", "%r1", self._register()]),
            self._pick([5, 20, "%r2", "%r0"]),
        ]
        step, relation = self._pick([(1, "lt"), (3, "le"), (16, "lt"), (-1, "gt"), (-2, "ge")])
        for register, value in zip((counter, limit), ends[:: 1 if step > 0 else -1], strict=True):
            self._add("mov.u32", register, value)
        test = f"setp.{relation}.{self._pick('sssu')}32", "%p2", counter, limit
        self.lines.append(f"{head}:")
        if tests_first := self._random.random() < 0.5:
            self._add(*test)
            self._add("@!%p2 bra", end)
        self._add(*self._pick([("mov.u32", self._register()), ("add.s32", "%r3", "%r1")]), counter)
        if self._random.random() < 0.4:
            self._access()
            self._jump([end])
        self._statements(self._random.randint(0, 3), [*loops, following, end])
        self.lines.append(f"{following}:")
        self._add("add.s32", counter, counter, step)
        self._add(*test)
        self._add("bra" if tests_first else "@%p2 bra", head)
        self.lines.append(f"{end}:")


def random_launch(random):
    grid = random.choice([1, 2, 3, 5]), random.choice([1, 1, 1, 2]), 1
    block = random.choice([1, 3, 4, 8]), random.choice([1, 1, 2]), 1
    x, y = (ADDRESS * n + random.choice([0, 0, 4, 272]) for n in (1, 2))
    numbers = [random.choice([*_SMALL, 19, 23, -3]) for _ in range(3)]
    return launch_of(grid + block, x, y, numbers, x + 4 * random.randint(1, 30))


def bytes_of(piece, reach=REACH):
    first = max((-reach - piece.start) // piece.stride, 0) if piece.stride else 0
    starts = range(piece.start, min(piece.end, reach), piece.stride or piece.width)[first:]
    rows = (range(max(one, -reach), min(one + piece.width, reach)) for one in starts)
    return {byte for row in rows for byte in row}


def _holds(piece, offset):
    into = offset - piece.start
    return (
        0 <= into < piece.end - piece.start and into % (piece.stride or piece.width) < piece.width
    )


def _wrong_claims(effects, launch, touched):
    starts = {place: struct.unpack_from("<Q", launch.arguments, place)[0] for place in (0, 8, 32)}
    allowed = {Mode.WRITE: touched["st"], Mode.READ: touched["ld"]}
    for target, mode, _, piece, is_sure in effects.extents:
        if is_sure and any(starts[target] + one not in allowed[mode] for one in bytes_of(piece)):
            yield f"sure, but not all touched: {mode} of {target}: {piece}"
    for mode, addresses in allowed.items() if effects.is_complete else ():
        extents = [one for one in effects.extents if one.mode in (mode, Mode.WRITE)]
        for address in addresses:
            place = 0 if address < 3 * ADDRESS // 2 else 8
            offset = address - starts[place]
            # An offset that is not followed is bounded from its pointer on.
            is_excused = offset < 0 and any(one.piece.end > 1 << 50 for one in extents)
            claims = (_holds(one.piece, address - starts[one.target]) for one in extents)
            if abs(offset) < REACH and not is_excused and not any(claims):
                yield f"touched, but outside the bound: {mode} of {place}: {offset}"
                break


def check(seed, counts):
    """Returns what is wrong. Its launches share a kernel, so that the cache is checked too."""
    random = Random(seed)
    lines = Writer(random).lines
    kernel, machine = Kernel(PtxModule(module_of("\n".join(lines))), "k"), Machine(lines)
    first, other = random_launch(random), random_launch(random)
    problems = []
    for launch in first, other._replace(sizes=first.sizes):
        effects = kernel.effects(launch)
        counts.update(launches=1, complete=effects.is_complete)
        counts.update(sure=any(one.is_sure for one in effects.extents))
        problems += [effects.limit] if "failed" in effects.limit else []
        fillings = [int, lambda: random.choice([0, 1, 2, 5, 9, -1])]
        for data in fillings[: 2 if any("ld.global" in line for line in lines) else 1]:
            with suppress(UndefinedError):
                touched = machine.touched(launch.sizes, launch.arguments, data)
                problems += _wrong_claims(effects, launch, touched)
    return [f"seed {seed}: {problem}" for problem in problems]


if __name__ == "__main__":
    start, count = map(int, sys.argv[1:])
    totals = Counter()
    for number in range(start, start + count):
        for line in check(number, totals)[:1]:
            print(line, flush=True)
    print(dict(totals))
