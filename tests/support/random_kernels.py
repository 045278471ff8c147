"""Random kernels, to check that the bytes which a trace gives a launch are sound.

    PYTHONPATH=tests:examples .venv/bin/python -m support.random_kernels --first 1000 --count 2000

Each seed gives one kernel and one launch. Those in which the host finds undefined behaviour or an
access out of bounds are discarded. Every load goes into a checksum that every exit stores, so that
nvcc can drop none.
"""

import argparse
import random
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from support.kernel_oracle import LEVELS, READ, ByteSet, Comparison, Oracle

# The size of each allocation, counted from its pointer.
ELEMENTS = 4096
ELEMENT_SIZES = {"unsigned char": 1, "unsigned short": 2, "unsigned": 4, "size_t": 8}
INDEX_TYPES = ("int", "int", "int", "unsigned", "unsigned", "long", "size_t")
NARROW_TYPES = ("short", "unsigned short", "unsigned char")
THREAD_INDICES = ("threadIdx.x", "threadIdx.x", "blockIdx.x", "threadIdx.y", "blockIdx.y")
RARE_INDICES = ("threadIdx.z", "blockIdx.z", "blockDim.y", "gridDim.x")
POSITIVE_SCALARS = ("k", "pitch", "view.size", "blockDim.x")
GLOBAL_INDEX = "blockIdx.x * blockDim.x + threadIdx.x"
LEAVE = "checksums[threadIdx.x] = checksum;"
MAX_NESTING = 3
BATCH = 200

PRELUDE = """#include "rig/rig.h"

template <class T> struct View {
    int size;
    T* data;

    __device__ T& operator[](long i) const { return data[i]; }
};

template <class T, class Index> __device__ void put(T* to, Index i, unsigned value) {
    to[i] = value;
}

template <class T, class Index> __device__ __noinline__ unsigned get(const T* from, Index i) {
    return from[i] % 1000003;
}
"""


@dataclass(frozen=True)
class RandomKernel:
    seed: int
    source: str
    # The offset of each pointer argument in its allocation, in bytes.
    starts: dict[str, int]

    @property
    def name(self):
        return f"seed_{self.seed}"


@dataclass(frozen=True)
class _Scope:
    """The names that a statement can use. It may assign only to `variables`."""

    indices: tuple[str, ...]
    pointers: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    scalars: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    nesting: int = 0
    is_in_loop: bool = False

    def with_index(self, name):
        return replace(self, indices=(*self.indices, name))

    def in_loop(self, counter):
        return replace(self.with_index(counter), is_in_loop=True)


class _Expressions:
    """Integer expressions without side effects. Most are affine, as in real kernels."""

    def __init__(self, chance):
        self.chance = chance
        self.pick = chance.choice

    def any(self, scope, depth=2):
        if depth == 0:
            return self.leaf(scope)
        forms = {
            self.term: 5,
            self.sum: 6,
            self.product: 3,
            self.quotient: 2,
            self.shift: 1,
            self.bitwise: 1,
            self.extreme: 1,
            self.ternary: 1,
            self.cast: 2,
            self.call: 1 if scope.functions else 0,
        }
        return _weighted(self.chance, forms)(scope, depth - 1)

    def leaf(self, scope):
        kind = self.chance.random()
        if kind < 0.45:
            return self.pick(scope.indices[-4:])
        if kind < 0.65:
            return self.pick(THREAD_INDICES if kind < 0.62 else RARE_INDICES)
        return self.pick(scope.scalars) if kind < 0.85 and scope.scalars else self.constant()

    def constant(self):
        return str(self.pick((1, 2, 3, 4, 5, 7, 8, 16, 31, 32)))

    def positive(self, scope):
        if scope.scalars and self.chance.random() < 0.5:
            return self.pick(POSITIVE_SCALARS)
        return self.constant()

    def term(self, scope, _depth):
        return self.leaf(scope)

    def sum(self, scope, depth):
        return f"({self.any(scope, depth)} {self.pick('++-')} {self.any(scope, depth)})"

    def product(self, scope, depth):
        factor = self.leaf(scope) if self.chance.random() < 0.25 else self.positive(scope)
        return f"({self.any(scope, depth)} * {factor})"

    def quotient(self, scope, depth):
        return f"({self.any(scope, depth)} {self.pick('/%')} {self.positive(scope)})"

    def shift(self, scope, depth):
        distance = self.pick(("1", "2", "3", "5", f"({self.leaf(scope)} & 3)"))
        return f"({self.any(scope, depth)} {self.pick(('<<', '>>'))} {distance})"

    def bitwise(self, scope, depth):
        other = self.pick((self.constant(), f"~{self.constant()}", self.any(scope, depth)))
        return f"({self.any(scope, depth)} {self.pick('&|^')} {other})"

    def extreme(self, scope, depth):
        kind = self.pick(INDEX_TYPES)
        first, second = (f"({kind}){self.any(scope, depth)}" for _ in range(2))
        return f"{self.pick(('min', 'max'))}({first}, {second})"

    def ternary(self, scope, depth):
        condition = self.comparison(scope, depth)
        return f"({condition} ? {self.any(scope, depth)} : {self.any(scope, depth)})"

    def cast(self, scope, depth):
        return f"(({self.pick(INDEX_TYPES + NARROW_TYPES)}){self.any(scope, depth)})"

    def call(self, scope, depth):
        return f"{self.pick(scope.functions)}({self.any(scope, depth)}, {self.leaf(scope)})"

    def comparison(self, scope, depth=1):
        relation = self.pick(("<", "<", "<", "<=", ">", ">=", "==", "!="))
        return f"{self.any(scope, depth)} {relation} {self.any(scope, self.pick((0, depth)))}"

    def condition(self, scope):
        if self.chance.random() < 0.7:
            return self.comparison(scope)
        return f"{self.comparison(scope)} {self.pick(('&&', '||'))} {self.comparison(scope)}"

    def small(self, scope):
        """A number from 0 to 15, so that a loop that starts or ends at it is short."""
        clamped = f"max(0, min((int){self.any(scope, 1)}, 15))"
        return self.pick(("0", "1", "k", "k", "6", f"({self.leaf(scope)} & 7)", clamped))


class _Statements:
    """Each form returns its lines, and the scope of the statements after it."""

    def __init__(self, chance):
        self.chance = chance
        self.pick = chance.choice
        self.expressions = _Expressions(chance)
        self.names = 0

    def block(self, scope, count):
        """`count` statements of any kind, and an access."""
        lines = []
        for _ in range(count):
            added, scope = self._form(scope)(scope)
            lines += added
        return lines + self.access(scope)[0]

    def _form(self, scope):
        may_nest = scope.nesting < MAX_NESTING
        forms = {
            self.access: 5,
            self.declaration: 3,
            self.assignment: 2 if scope.variables else 0,
            self.datum: 1.5,
            self.pointer: 1,
            self.early_return: 1,
            self.loop_exit: 2 if scope.is_in_loop else 0,
            self.branch: 3 * may_nest,
            self.branch_on_datum: 2 * may_nest,
            self.switch: 0.5 * may_nest,
            self.counted_loop: 2 * may_nest,
            self.grid_stride_loop: 1.5 * may_nest,
            self.do_while: 0.5 * may_nest,
        }
        return _weighted(self.chance, forms)

    def _name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def _body(self, scope):
        inner = replace(scope, nesting=scope.nesting + 1)
        return _indented(self.block(inner, self.chance.randint(0, 2)))

    def _bounded(self, scope):
        """An index that is in bounds whatever the values are."""
        index = self.expressions.any(scope)
        forms = (
            f"{index} & {self.pick((15, 255, 1023, 1020))}",
            f"(unsigned){index} % {self.expressions.positive(scope)}",
            f"max(0, min((int){index}, n))",
            f"(unsigned char){index}",
        )
        return self.pick(forms)

    def _touch(self, scope, index):
        pointer = self.pick(scope.pointers)
        element = f"{self.pick((pointer, pointer, pointer, 'view'))}[{index}]"
        forms = {
            f"checksum = checksum * 31 + {element} % 1000003;": 4,
            f"checksum = checksum * 31 + get({pointer}, {index});": 1,
            f"{element} = checksum;": 4,
            f"{element} += checksum | 1;": 1,
            f"put({pointer}, {index}, checksum);": 1,
            f"atomicAdd(&counters[{index}], checksum | 1);": 1,
        }
        return _weighted(self.chance, forms)

    def access(self, scope):
        kind = self.chance.random()
        if kind < 0.2:
            return [self._touch(scope, self._bounded(scope))], scope
        if kind < 0.55:
            return [self._touch(scope, self.expressions.any(scope, self.pick((0, 1, 1))))], scope
        index = self._name("at")
        limit = self.pick(("n", "n", "view.size", "2000"))
        guard = self.pick((f"{index} >= 0 && {index} < {limit}", f"(size_t){index} < {limit}"))
        declaration = f"{self.pick(INDEX_TYPES)} {index} = {self.expressions.any(scope, 3)};"
        return [declaration, f"if ({guard}) {self._touch(scope, index)}"], scope

    def declaration(self, scope):
        name = self._name("v")
        line = f"{self.pick((*INDEX_TYPES, 'short'))} {name} = {self.expressions.any(scope)};"
        return [line], replace(scope.with_index(name), variables=(*scope.variables, name))

    def assignment(self, scope):
        operator = self.pick(("=", "+=", "+=", "-=", "^="))
        return [f"{self.pick(scope.variables)} {operator} {self.expressions.any(scope, 1)};"], scope

    def datum(self, scope):
        name = self._name("datum")
        load = f"int {name} = data[{self._bounded(scope)}];"
        return [load, f"checksum = checksum * 31 + {name};"], scope.with_index(name)

    def pointer(self, scope):
        name = self._name("p")
        chosen = f"({self.expressions.comparison(scope)} ? a : b)"
        base = self.pick((chosen, "a", "c", "view.data"))
        line = f"auto* {name} = {base} + ({self._bounded(scope)});"
        return [line], replace(scope, pointers=(*scope.pointers, name))

    def early_return(self, scope):
        condition = self.pick((self.expressions.condition(scope), f"{scope.indices[-1]} >= n"))
        return [f"if ({condition}) {{ {LEAVE} return; }}"], scope

    def loop_exit(self, scope):
        jump = self.pick(("break", "continue"))
        return [f"if ({self.expressions.condition(scope)}) {jump};"], scope

    def branch(self, scope):
        lines = [f"if ({self.expressions.condition(scope)}) {{", *self._body(scope)]
        if self.chance.random() < 0.4:
            lines += ["} else {", *self._body(scope)]
        return [*lines, "}"], scope

    def branch_on_datum(self, scope):
        load, after = self.datum(scope)
        relation = self.pick(("<", ">", "==", "!="))
        limit = self.pick(("0", "20", self.expressions.leaf(scope)))
        jumps = [f"{LEAVE} return;"] + ["break;", "continue;"] * scope.is_in_loop
        body = self._body(after) if self.chance.random() < 0.6 else _indented([self.pick(jumps)])
        return [*load, f"if ({after.indices[-1]} {relation} {limit}) {{", *body, "}"], after

    def switch(self, scope):
        lines = [f"switch ({self.expressions.any(scope, 1)} % 4) {{"]
        for label in ("case 0", "case 1", "case 3", "default"):
            lines += [f"{label}: {{", *self._body(scope), self.pick(("} break;", "} break;", "}"))]
        return [*lines, "}"], scope

    def counted_loop(self, scope):
        counter, kind = self._name("j"), self.pick(INDEX_TYPES)
        start, end = self.pick(("0", self.expressions.small(scope))), self.expressions.small(scope)
        step = self.pick(("1", "1", "2", "3", "k"))
        headers = {
            f"{kind} {counter} = {start}; {counter} < {end}; {counter} += {step}": 5,
            f"{kind} {counter} = {start}; {counter} <= {end}; ++{counter}": 1,
            f"{kind} {counter} = 0; {counter} != k; ++{counter}": 1,
            f"{kind} {counter} = 1; {counter} < pitch; {counter} *= 2": 1,
            f"{kind} {counter} = {end}; {counter}-- > 0;": 1,
            f"int {counter} = {end}; {counter} >= 0; {counter} -= {step}": 1,
        }
        header = _weighted(self.chance, headers)
        return [f"for ({header}) {{", *self._body(scope.in_loop(counter)), "}"], scope

    def grid_stride_loop(self, scope):
        counter = self._name("g")
        walks = (GLOBAL_INDEX, "blockDim.x * gridDim.x"), ("threadIdx.x", "blockDim.x")
        start, step = self.pick(walks)
        end = "view.size" if scope.is_in_loop else "n"
        first = f"{self.pick(INDEX_TYPES)} {counter} = {start}"
        header = f"for ({first}; {counter} < {end}; {counter} += {step}) {{"
        return [header, *self._body(scope.in_loop(counter)), "}"], scope

    def do_while(self, scope):
        counter = self._name("j")
        start = f"int {counter} = {self.expressions.small(scope)};"
        end = f"}} while (++{counter} < {self.expressions.small(scope)});"
        return [start, "do {", *self._body(scope.in_loop(counter)), end], scope


def _weighted(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def _indented(lines):
    return [f"    {line}" for line in lines]


def _helper(chance):
    result, first, second = (chance.choice(INDEX_TYPES) for _ in range(3))
    attribute = chance.choice(("", "__noinline__ "))
    value = _Expressions(chance).any(_Scope(indices=("x", "y")))
    return [f"__device__ {attribute}{result} helper({first} x, {second} y) {{ return {value}; }}"]


def _kernel(chance, types):
    restrict = chance.choice(("", " __restrict__"))
    scope = _Scope(
        indices=("i",),
        pointers=("a", "b", "c"),
        scalars=("n", "n", "k", "k", "pitch", "pitch", "view.size", "delta", "wide"),
        functions=("helper",),
    )
    body = [
        f"const {chance.choice(INDEX_TYPES)} i = {GLOBAL_INDEX};",
        "unsigned checksum = salt;",
        *_Statements(chance).block(scope, chance.randint(1, 5)),
        LEAVE,
    ]
    return [
        f"__global__ void kernel({types['a']}* a, {types['b']}* b, {types['c']}*{restrict} c,",
        f"    View<{types['view']}> view, const int*{restrict} data, unsigned* counters,",
        "    unsigned* checksums, unsigned salt, int n, int k, size_t pitch, short delta,",
        "    unsigned wide) {",
        *_indented(body),
        "}",
    ]


def _geometry(chance):
    grid = chance.randint(1, 5), chance.choice((1, 1, 2, 3)), chance.choice((1, 1, 1, 2))
    width = chance.choice((1, 3, 8, 32, 32, 33, 64))
    block = width, chance.choice((1, 1, 2, 3)), chance.choice((1, 1, 1, 2))
    return "{{{{{}, {}, {}}}, {{{}, {}, {}}}}}".format(*grid, *block)


def _launch(chance, name, types, skipped):
    def pointer(allocation):
        size = ELEMENTS + skipped[allocation]
        return f'values<{types[allocation]}>("{allocation}", {size}, 0, 99) + {skipped[allocation]}'

    scalars = {
        "salt": 12345,
        "n": chance.choice((0, 1, 64, *(chance.randint(2, 400) for _ in range(7)))),
        "k": chance.randint(1, 9),
        "pitch": chance.choice((4, 10, 16, 33)),
        "delta": chance.randint(-9, 9),
        "wide": chance.choice(("0u", "200u", "65530u", "0x7ffffff0u", "0xfffffff0u")),
    }
    arguments = [
        *(f"{pointer(allocation)}," for allocation in "abc"),
        f"View<{types['view']}>{{{chance.randint(1, 40)}, {pointer('view')}}},",
        f'indices("data", {ELEMENTS}, 40), values<unsigned>("counters", {ELEMENTS}, 0, 9),',
        'values<unsigned>("checksums", 64, 0, 9),',
        ", ".join(f"/* {scalar} */ {value}" for scalar, value in scalars.items()) + ");",
    ]
    call = [f'launch("{name}", kernel, {_geometry(chance)},', *_indented(arguments)]
    return ["void launch_case() {", *_indented(call), "}"]


def generate(seed):
    chance = random.Random(seed)
    name = f"seed_{seed}"
    types = {allocation: chance.choice(list(ELEMENT_SIZES)) for allocation in ("a", "c", "view")}
    types["b"] = types["a"]
    skipped = {allocation: chance.choice((0, 0, 1, 24)) for allocation in types}
    parts = [*_helper(chance), *_kernel(chance, types), *_launch(chance, name, types, skipped)]
    starts = {one: skipped[one] * ELEMENT_SIZES[types[one]] for one in types}
    return RandomKernel(seed, "\n".join([f"namespace {name} {{", *parts, "}"]), starts)


def _write_program(path, kernels):
    calls = _indented(f"{kernel.name}::launch_case();" for kernel in kernels)
    sources = [kernel.source for kernel in kernels]
    path.write_text("\n".join([PRELUDE, *sources, "void launch_cases() {", *calls, "}", ""]))
    return path


def _is_valid(kernel, observed):
    """Bytes ahead of a pointer are out of bounds too: a fallback's bound starts at the pointer."""
    return not observed.faults and not any(
        observed.ever(allocation, READ) & ByteSet.of([(0, start)])
        for allocation, start in kernel.starts.items()
    )


@dataclass
class Outcome:
    """The number of kernels checked, and for each unsound one its source and what is wrong."""

    checked: int = 0
    # Launches, of either build, with sure bytes in another allocation than the checksums.
    with_sure_bytes: int = 0
    failures: list[str] = field(default_factory=list)


def check(oracle, seeds):
    candidates = [generate(seed) for seed in seeds]
    observed = oracle.observe(_write_program(oracle.folder / "candidates.cu", candidates))
    kernels = [kernel for kernel in candidates if _is_valid(kernel, observed[kernel.name])]
    outcome = Outcome(checked=len(kernels))
    if not kernels:
        return outcome
    source = _write_program(oracle.folder / "random.cu", kernels)
    claims = {level: oracle.record(source, level) for level in LEVELS}
    for kernel in kernels:
        problems = []
        for level in LEVELS:
            claimed = claims[level][kernel.name]
            outcome.with_sure_bytes += bool(claimed.sure.allocations - {"checksums"})
            comparison = Comparison(f"{kernel.name} at {level}", observed[kernel.name], claimed)
            problems += comparison.unsound()
        if problems:
            outcome.failures.append("\n".join([kernel.source, *problems]))
    return outcome


def _parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=BATCH, help="how many seeds to try")
    parser.add_argument("--keep", type=Path, help="a folder to leave the last batch's files in")
    return parser.parse_args()


def _check_in_batches(oracle, seeds):
    failures = 0
    for start in range(0, len(seeds), BATCH):
        batch = seeds[start : start + BATCH]
        outcome = check(oracle, batch)
        failures += len(outcome.failures)
        for failure in outcome.failures:
            print(failure, end="\n\n")
        print(
            f"seeds {batch[0]} to {batch[-1]}: {outcome.checked} valid kernels, "
            f"{outcome.with_sure_bytes} of {outcome.checked * len(LEVELS)} launches with sure "
            f"bytes, {len(outcome.failures)} unsound",
            flush=True,
        )
    return failures


def main():
    options = _parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        seeds = range(options.first, options.first + options.count)
        return 1 if _check_in_batches(Oracle(folder), seeds) else 0


if __name__ == "__main__":
    sys.exit(main())
