"""A kernel as one graph of basic blocks, with the functions that it calls inlined."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from .opcodes import FORGET, Action, Space, opcode_named
from .ptx import (
    MOST_STEPS,
    AddressOperand,
    Declaration,
    Effort,
    Instruction,
    NotUnderstoodError,
    Operand,
    PtxFunction,
    PtxModule,
    cost_of,
    register_family,
    with_names,
)

_STEPS_PER_BRANCH = 8
_HARMLESS_CALLS = ("vprintf",)
_FAILING_CALLS = ("__assertfail",)
_DEEPEST_CALL = 48
_UNKNOWN_CALL = opcode_named("unknown")._replace(name="call")
_IS_EQUAL = opcode_named("setp.eq.u32")
_CASE = "#case"
_COMPILERS_OWN = re.compile(r"\$|^__(?!nv_static)")
"""With -rdc, the names of a program's static variables start with `__nv_static`."""


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    """If there are two, the first follows where the condition holds."""
    condition: str = ""
    fails: bool = False
    """Whether it stops the program, as a failed assertion does. That is taken not to happen."""
    order: int = 0
    live: frozenset[str] = frozenset()
    """The registers and local variables whose values matter at its start."""
    loop: "frozenset[Block]" = frozenset()
    """For the head of a loop, all the blocks of that."""


def names_in(operands: tuple[Operand, ...]) -> Iterator[str]:
    for operand in operands:
        name = operand.base if isinstance(operand, AddressOperand) else operand
        if isinstance(name, str):
            yield name


class Program:
    def __init__(self, module: PtxModule, symbol: str) -> None:
        self._module, self._effort = module, Effort(MOST_STEPS)
        self._functions = {symbol: (kernel := module.function(symbol, self._effort))}
        self.parameters = kernel.parameters
        self.variables = {one.name: one for one in kernel.parameters} | kernel.variables
        """All that it names, be they its own or the module's."""
        self.widths = dict(kernel.widths)
        self.entry = self._block = Block()
        self.exit = Block()
        self._labels: dict[str, Block] = defaultdict(Block)
        self._copies = count()
        self._add_body(kernel.body, self.exit, (symbol,))
        if any(not block.successors and not block.fails for block in self._labels.values()):
            raise NotUnderstoodError("its PTX is malformed")
        for function in self._functions.values():
            for name in _names_used(function) & module.variables.keys():
                self.variables.setdefault(name, module.variables[name])

    def _add_body(self, body: list[Instruction | str], end: Block, calls: tuple[str, ...]) -> None:
        self._effort.spend(cost_of(body))
        for statement in body:
            if isinstance(statement, str):
                if self._labels[statement].successors or self._labels[statement] is self._block:
                    raise NotUnderstoodError("its PTX is malformed")
                self._go_to(self._labels[statement], self._labels[statement])
            elif statement.guard:
                skipped = Block()
                self._branch(statement.guard, statement.runs_if, Block(), skipped)
                self._add(statement, end, calls)
                self._go_to(skipped, skipped)
            else:
                self._add(statement, end, calls)
        self._go_to(end, end)

    def _go_to(self, target: Block, following: Block) -> None:
        self._block.successors = [target]
        self._block = following

    def _branch(self, condition: str, value: bool, taken: Block, other: Block) -> None:
        """Goes on in `taken`."""
        self._effort.spend(_STEPS_PER_BRANCH)
        self._block.condition = condition
        self._block.successors = [taken, other] if value else [other, taken]
        self._block = taken

    def _add(self, instruction: Instruction, end: Block, calls: tuple[str, ...]) -> None:
        if instruction.opcode.action is not Action.CONTROL:
            self._block.instructions.append(instruction)
            return
        match instruction.opcode.name, *instruction.sources:
            case "bra", str(label):
                self._go_to(self._labels[label], Block())
            case "brx", index, *labels if labels:
                self._switch(index, list(map(str, labels)))
            case ("ret" | "exit" as name,):
                self._go_to(end if name == "ret" else self.exit, Block())
            case "call", str(result), str(callee), *arguments:
                self._call(callee, [result] if result else [], list(map(str, arguments)), calls)
            case ("trap",):
                self._block.fails = True
            case _:
                raise NotUnderstoodError("its PTX is malformed")

    def _switch(self, index: Operand, labels: list[str]) -> None:
        for number, label in enumerate(labels[:-1]):
            self._block.instructions.append(Instruction(_IS_EQUAL, (_CASE,), (index, number)))
            self._branch(_CASE, False, Block(), self._labels[label])
        self._go_to(self._labels[labels[-1]], Block())

    def _call(
        self, callee: str, results: list[str], arguments: list[str], calls: tuple[str, ...]
    ) -> None:
        if callee in _FAILING_CALLS:
            self._block.fails = True
        elif callee in self._module and callee not in calls and len(calls) < _DEEPEST_CALL:
            self._inline(callee, results + arguments, calls)
        elif callee not in _HARMLESS_CALLS:
            self._block.instructions.append(Instruction(_UNKNOWN_CALL, tuple(results), ()))

    def _inline(self, callee: str, actual: list[str], calls: tuple[str, ...]) -> None:
        """The callee's parameters become the caller's variables that are passed for them."""
        if callee not in self._functions:
            self._functions[callee] = self._module.function(callee, self._effort)
        function = self._functions[callee]
        formal = [one.name for one in function.results + function.parameters]
        if len(formal) != len(actual) or not all(map(self._is_local, actual)):
            raise NotUnderstoodError("it passes arguments in registers")
        self._effort.spend(len(function.variables) + len(function.widths))
        prefix = f"%{next(self._copies)}:"
        names = {name: prefix + name for name in _own_names(function) | function.variables.keys()}
        names |= zip(formal, actual, strict=True)
        own = {names[name]: one for name, one in function.variables.items()}
        self.variables |= {name: one._replace(name=name) for name, one in own.items()}
        self.widths |= {prefix + family: bits for family, bits in function.widths.items()}
        self._add_body([with_names(one, names) for one in function.body], Block(), (*calls, callee))
        if own:
            self._block.instructions.append(Instruction(FORGET, tuple(own), ()))

    def _is_local(self, name: str) -> bool:
        return name in self.variables and self.variables[name].space is Space.PARAM

    def module_variables(self) -> list[Declaration]:
        """Those in device memory, but for the compiler's own strings, tables and temporaries."""
        return [
            one
            for one in self.variables.values()
            if one.space in (Space.GLOBAL, Space.CONST) and not _COMPILERS_OWN.search(one.name)
        ]


def _names_used(function: PtxFunction) -> set[str]:
    instructions = (one for one in function.body if isinstance(one, Instruction))
    return {name for one in instructions for name in (one.guard, *names_in(one.sources))}


def _own_names(function: PtxFunction) -> set[str]:
    """Its labels and registers."""
    names = {name for name in _names_used(function) if register_family(name) in function.widths}
    for statement in function.body:
        names.update([statement] if isinstance(statement, str) else statement.targets)
    return names
