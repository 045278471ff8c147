"""Runs a sliced kernel for many threads at once, and notes each address that they touch."""

from collections import defaultdict
from typing import NamedTuple

from . import state as local
from .arguments import Arguments
from .arithmetic import Arithmetic, NeedsCasesError, Remainders, as_condition, as_number, limits_of
from .boxes import Boxes, Range, divide, range_of
from .geometry import Geometry
from .loops import Edge, Induction, settled
from .opcodes import Action, Opcode, Space
from .program import Block
from .ptx import AddressOperand, Effort, Instruction, NotUnderstoodError, Operand
from .slicing import ADDRESSED_MEMORY, Slice, address_of
from .state import MOST_STATES, Threads, merged
from .values import NEAR_NULL, SHARED, STRAY, Affine, Region, Value, size_of, start_of, unknown

_TEXTURE_INSTRUCTIONS = ("tex", "tld4", "suld", "sust", "sured")
_ANYWHERE = 0, 1 << 40
_ANY_OFFSET = unknown()
_GRID_WORKSPACE = {"%envreg1": Affine(0), "%envreg2": unknown(0, 1 << 31, frozenset([SHARED]))}
"""The halves of the address of a cooperative launch's barrier, which no other work can see."""


class Touch(NamedTuple):
    memory: Region
    offset: Affine | None
    """From its pointer, or its start. None if nothing is known of that."""
    size: int
    opcode: Opcode
    boxes: Boxes


class Interpreter:
    def __init__(
        self, kernel: Slice, geometry: Geometry, arguments: Arguments, effort: Effort
    ) -> None:
        self._kernel, self._geometry = kernel, geometry
        self._arguments, self._effort = arguments, effort
        self._constants = geometry.registers | _GRID_WORKSPACE
        effort.spend(len(kernel.variables) // 8)
        for name, variable in kernel.variables.items():
            # The bytes of an `extern` array of no size cannot be placed.
            if variable.space is not Space.SHARED and variable.size:
                self._constants[name] = start_of(Region(variable.space, name, variable.alignment))
        remainders: Remainders = {}
        self._context = geometry, remainders, arguments.distance
        self.touches: list[Touch] = []
        self.not_understood = ""
        """The name of such an instruction, if a thread may reach one."""
        self.may_wait = False
        """Whether a loop may wait for another kernel, and so order the two."""

    def run(self) -> None:
        self._run_region(self._kernel.entry, Threads({}, self._geometry.boxes), frozenset())

    def _run_region(
        self, start: Block, state: Threads, loop: frozenset[Block]
    ) -> tuple[list[Threads], list[Edge]]:
        """Runs a loop's body once, or the kernel. Returns the states that repeat it, and exits."""
        waiting: dict[Block, list[Threads]] = defaultdict(list, {start: [state]})
        repeating, exits = [], []
        while waiting:
            self._effort.spend(len(waiting) // 32)
            block = min(waiting, key=lambda one: one.order)
            run = self._run_loop if block.loop and block.loop is not loop else self._run_block
            for arrived in merged(waiting.pop(block)):
                for target, following in run(block, arrived):
                    if loop and target is start:
                        repeating.append(following)
                    elif loop and target not in loop:
                        exits.append((target, following))
                    else:
                        waiting[target].append(following)
        return merged(repeating), exits

    def _run_loop(self, head: Block, first: Threads) -> list[Edge]:
        seconds: list[Threads] = [first]
        exits: list[Edge] = []
        if self._geometry.registers:  # Without them, a first iteration would tell nothing.
            seconds, exits = self._run_region(head, first, head.loop)
        for second in seconds:
            induction, known = Induction(first, second), len(self.touches)
            repeating, leaving = self._run_region(head, induction.state, head.loop)
            while induction.improve(repeating, leaving):
                del self.touches[known:]
                repeating, leaving = self._run_region(head, induction.state, head.loop)
            exits += [(to, one) for to, last in leaving for one in induction.without_counter(last)]
        if not exits:
            raise NotUnderstoodError("it has an endless loop")
        without_doubts = settled(exits, first.boxes)
        self.may_wait |= bool(without_doubts) and head in self._kernel.polling
        return without_doubts or exits

    def _run_block(self, block: Block, state: Threads) -> list[Edge]:
        """An instruction can divide the threads, which then go on apart."""
        waiting, cases, edges = [(0, Threads(dict(state.values), state.boxes))], 1, []
        while waiting:
            place, state = waiting.pop()
            steps = len(block.instructions) - place + 4 + len(state.values) // 128
            self._effort.spend(steps * (len(state.boxes) + 3) // 4)
            numbers = Arithmetic(state.boxes, cases < MOST_STATES, *self._context)
            try:
                while place < len(block.instructions):
                    self._execute(block.instructions[place], state, numbers)
                    place += 1
            except NeedsCasesError as error:
                waiting += [(place, Threads(dict(state.values), boxes)) for boxes in error.cases]
                cases += 1
            else:
                edges += self._leave(block, state)
        return edges

    def _leave(self, block: Block, state: Threads) -> list[Edge]:
        condition = as_condition(self._value(block.condition, state)) if block.condition else True
        self._effort.spend(size_of(condition) // 4 * len(state.boxes))
        sides = zip(block.successors, divide(state.boxes, condition)[:2], strict=False)
        return [
            (target, Threads(state.values, boxes).only(target.live))
            for target, boxes in sides
            if boxes
        ]

    def _value(self, operand: Operand, state: Threads) -> Value:
        if isinstance(operand, int):
            return Affine(operand)
        if isinstance(operand, AddressOperand):
            return as_number(self._value(operand.base, state)) + operand.offset
        value = state.values.get(operand)
        return value if value is not None else self._constants.get(operand) or unknown()

    def _execute(self, instruction: Instruction, state: Threads, numbers: Arithmetic) -> None:
        """Changes nothing before it has raised NeedsCasesError."""
        opcode, targets, sources = instruction[:3]
        results: list[Value] = []
        match opcode.action:
            case Action.COMPUTE if len(targets) == 1:
                results = [numbers.result(opcode, [self._value(one, state) for one in sources])]
            case Action.COMPUTE if opcode.name == "mov" and len(sources) == 1 and targets:
                whole = as_number(self._value(sources[0], state))
                bits = opcode.types[0].bits // len(targets)
                self._effort.spend(len(targets) - 1)
                results = [numbers.field(whole, bits * n, bits) for n in range(len(targets))]
            case Action.LOAD | Action.STORE | Action.UPDATE:
                results = self._access(instruction, state, numbers)
            case Action.FORGET:
                for variable in targets:
                    self._effort.spend(len(state.values) // 256)
                    local.forget(state.values, variable)
                return
            case Action.UNKNOWN:
                self._meet_unknown(opcode, state)
        values = {
            target: self._extended(value, opcode, target, numbers)
            for target, value in zip(targets, results, strict=False)
        }
        for target in targets[len(results) :]:
            is_typed = opcode.name == "ld" and opcode.types and opcode.types[0].bits < 64
            values[target] = unknown(*limits_of(opcode.types[0])) if is_typed else unknown()
        state.values.update(values.items())

    def _extended(self, value: Value, opcode: Opcode, register: str, numbers: Arithmetic) -> Value:
        """A load or a conversion fills the rest of a wider register."""
        if opcode.name in ("ld", "cvt") and opcode.types[0].bits < self._kernel.width_of(register):
            return numbers.exactly(as_number(value), opcode.types[0])
        return value

    def _meet_unknown(self, opcode: Opcode, state: Threads) -> None:
        self.not_understood = opcode.name
        self._blur_locals(state)
        if opcode.name in _TEXTURE_INSTRUCTIONS:
            self.touches.append(Touch(STRAY, None, 0, opcode, state.boxes))

    def _blur_locals(self, state: Threads) -> None:
        for variable in self._kernel.addressed if ADDRESSED_MEMORY in self._kernel.needed else ():
            self._effort.spend(1 + len(state.values) // 256)
            local.store(state.values, variable, _ANYWHERE, 1, unknown())

    def _access(self, instruction: Instruction, state: Threads, numbers: Arithmetic) -> list[Value]:
        """Returns the values that it loads, if they are known."""
        opcode = instruction.opcode
        size = _size_of(instruction)
        places = self._places(as_number(self._value(address_of(instruction), state)), state)
        self._effort.spend(len(places) // 2)
        results: list[Value] = []
        for memory, offset in places:
            if memory.space in (Space.LOCAL, Space.PARAM):
                self._effort.spend(len(state.values) * opcode.lanes // 256)
                starts = range_of(offset, state.boxes) if offset and size else _ANYWHERE
                results = self._access_local(instruction, str(memory.name), starts, state, numbers)
            elif memory is STRAY and opcode.action is not Action.LOAD:
                self._blur_locals(state)
        for memory, offset in places if opcode.space not in (Space.LOCAL, Space.PARAM) else ():
            if memory.space not in (Space.LOCAL, Space.PARAM, SHARED.space):
                boxes = state.boxes
                if _may_touch_less(instruction):
                    boxes = [box.doubting((opcode, True)) for box in boxes]
                self.touches.append(Touch(memory, offset if size else None, size, opcode, boxes))
        return results if len(places) == 1 else []

    def _places(self, address: Affine, state: Threads) -> list[tuple[Region, Affine | None]]:
        """The memory that it may lie in, each with its offset."""
        pointing = [variable for variable in address.terms if variable.origins]
        rest = Affine(address.constant, {k: v for k, v in address.terms.items() if not k.origins})
        memory = pointing[0].start_of if len(pointing) == 1 else None
        if memory and address.terms[pointing[0]] == memory.alignment:
            lead = self._arguments.offset_in(memory) if isinstance(memory.name, int) else 0
            return [(memory, rest - lead)]
        if pointing:
            # The distance of two pointers is only an offset, so another must be among the rest.
            is_distance = sum(1 if address.terms[one] > 0 else -1 for one in pointing) <= 0
            origins = address.origins | {STRAY} if is_distance else address.origins
            return [(one, rest + _ANY_OFFSET) for one in sorted(origins, key=str)]
        # An access near null would end the program, so no thread makes it.
        is_known = all(variable.axis is not None for variable in address.terms)
        is_null = is_known and max(map(abs, range_of(address, state.boxes))) < NEAR_NULL
        return [] if is_null else [(STRAY, None)]

    def _access_local(
        self,
        instruction: Instruction,
        name: str,
        starts: Range,
        state: Threads,
        numbers: Arithmetic,
    ) -> list[Value]:
        opcode = instruction.opcode
        size = max(_size_of(instruction) // opcode.lanes, 1)
        lanes = [(starts[0] + n * size, starts[1] + n * size) for n in range(opcode.lanes)]
        if opcode.action is not Action.LOAD:
            stored = [self._value(one, state) for one in instruction.sources[1:]]
            stored = stored if opcode.name == "st" else []
            for lane, value in zip(lanes, stored + [unknown()] * len(lanes), strict=False):
                local.store(state.values, name, lane, size, value)
            return []
        wanted = [one in self._kernel.needed for one in instruction.targets]
        if opcode.name != "ld" or not opcode.types[0].is_integer:
            return []
        return [
            self._load_local(name, lane, size, state, numbers) if is_wanted else Affine(0)
            for lane, is_wanted in zip(lanes, wanted, strict=False)
        ]

    def _load_local(
        self, name: str, starts: Range, size: int, state: Threads, numbers: Arithmetic
    ) -> Value:
        if (argument := self._kernel.arguments.get(name)) is None:
            return local.load(state.values, name, starts, size, numbers)
        last = argument.stop - size
        first, second = (min(max(argument.start + one, argument.start), last) for one in starts)
        self._effort.spend((second - first) // 32)
        return self._arguments.load((first, second), size)


def _may_touch_less(instruction: Instruction) -> bool:
    """A copy can be told to read fewer bytes, and a vector can leave out elements."""
    opcode, targets, sources = instruction[:3]
    if opcode.name.startswith("cp"):
        return len(sources) > 3 and sources[3] != sources[2]
    return opcode.lanes > 1 and "_" in targets + sources


def _size_of(instruction: Instruction) -> int:
    """0 for a matrix, whose rows lie apart."""
    opcode = instruction.opcode
    if opcode.name.startswith("cp"):
        size = instruction.sources[2] if len(instruction.sources) > 2 else 0
        return size if isinstance(size, int) and size > 0 else 0
    if opcode.name.startswith("wmma"):
        return 0
    if not opcode.types:
        raise NotUnderstoodError("its PTX is malformed")
    return opcode.types[0].bits // 8 * opcode.lanes
