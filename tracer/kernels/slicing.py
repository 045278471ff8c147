"""Cuts a program down to what decides its addresses. Most of a kernel only computes values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from . import flow
from .opcodes import Action, Space
from .program import Block, Program, names_in
from .ptx import AddressOperand, Effort, Instruction, NotUnderstoodError, register_family
from .state import POINTER_SIZE

ADDRESSED_MEMORY = "*"
"""Stands for all the local variables whose address is taken."""

_MEMORY_ACTIONS = (Action.LOAD, Action.STORE, Action.UPDATE)
_LOCAL_SPACES = (Space.LOCAL, Space.PARAM)
_MOST_STEPS = 400_000


class Slice:
    """Changes the program's blocks in place."""

    def __init__(self, program: Program) -> None:
        flow.drop_failures(program.entry, program.exit)
        blocks = flow.blocks_from(program.entry)
        self.variables, self._widths = program.variables, program.widths
        self.arguments: dict[str, range] = {}
        """Where each parameter lies among a launch's arguments."""
        self.size_of_arguments = 0
        for name, _, size, _ in program.parameters:
            self.arguments[name] = range(self.size_of_arguments, self.size_of_arguments + size)
            self.size_of_arguments += size + -size % POINTER_SIZE
        self._locals = {
            name for name, one in program.variables.items() if one.space in _LOCAL_SPACES
        }
        self.addressed = self._locals.intersection(
            name
            for block in blocks
            for one in block.instructions
            if one.opcode.action not in _MEMORY_ACTIONS
            for name in names_in(one.sources)
        )
        self.needed: set[str] = set()
        """The registers and local variables that matter."""
        effort = Effort(_MOST_STEPS)
        nearest = flow.post_dominators(blocks, program.exit, effort)
        branching = self._mark(blocks, flow.deciding_branches(blocks, nearest, effort))
        for block in blocks:
            block.instructions = list(filter(self._is_kept, block.instructions))
            if block.condition and block not in branching:
                block.successors, block.condition = [nearest[block]], ""
        self.entry = program.entry
        blocks = _join_straight_runs(self.entry)
        self.has_effects = any(_has_effect(one) for block in blocks for one in block.instructions)
        flow.find_loops(blocks, effort)
        self.polling = {block for block in blocks if block.loop and self._polls(block.loop)}
        """The heads of the loops that may act on a value that another kernel is changing."""
        self._find_live_names(blocks, effort)

    def width_of(self, register: str) -> int:
        return self._widths.get(register_family(register), 64)

    def _polls(self, loop: Iterable[Block]) -> bool:
        """A loaded value may reach a branch unseen: by a vote, shared memory or as a float."""
        instructions = [one for block in loop for one in block.instructions]
        has_fence = any(one.opcode.is_fence for one in instructions)
        is_hidden = any(one.opcode.action is Action.OPAQUE and one.targets for one in instructions)
        return any(
            is_hidden or self.needed.intersection(one.targets)
            for one in instructions
            if _has_effect(one) and one.targets and (has_fence or one.opcode.may_poll)
        )

    def _memory_of(self, instruction: Instruction) -> list[str]:
        """The local memory that a load or a store may reach."""
        opcode = instruction.opcode
        if opcode.action not in _MEMORY_ACTIONS or opcode.space in (Space.GLOBAL, Space.CONST):
            return []
        base = str(address_of(instruction).base)
        return [base if base in self._locals and base not in self.addressed else ADDRESSED_MEMORY]

    def _sets(self, instruction: Instruction) -> Iterable[str]:
        if instruction.opcode.action is Action.FORGET:
            ended = instruction.targets
            return [ADDRESSED_MEMORY if one in self.addressed else one for one in ended]
        if instruction.opcode.action in (Action.STORE, Action.UPDATE):
            return *instruction.targets, *self._memory_of(instruction)
        return instruction.targets

    def _uses(self, instruction: Instruction) -> Iterable[str]:
        is_load = instruction.opcode.action is Action.LOAD
        return *names_in(instruction.sources), *(self._memory_of(instruction) if is_load else ())

    def _mark(self, blocks: list[Block], deciders: flow.Edges) -> set[Block]:
        """Fills in `needed`. Returns the blocks whose branches matter."""
        setters = defaultdict(list)
        for block in blocks:
            for instruction in block.instructions:
                for name in self._sets(instruction):
                    setters[name].append((block, instruction))
        waiting = [item for block in blocks for item in _needed_by_effects(block)]
        running, branching = set(), set()
        while waiting:
            item = waiting.pop()
            if isinstance(item, Block) and item not in running:
                running.add(item)
                for decider in deciders[item]:
                    branching.add(decider)
                    waiting += decider, decider.condition
            elif isinstance(item, str) and item not in self.needed:
                self.needed.add(item)
                for block, instruction in setters[item]:
                    waiting += block, *self._uses(instruction)
        return branching

    def _is_kept(self, instruction: Instruction) -> bool:
        is_needed = not self.needed.isdisjoint(self._sets(instruction))
        return is_needed or _has_effect(instruction) or instruction.opcode.is_fence

    def _find_live_names(self, blocks: list[Block], effort: Effort) -> None:
        used: dict[Block, set[str]] = {}
        replaced: dict[Block, set[str]] = {}
        for block in blocks:
            used[block], replaced[block] = {block.condition}, set()
            for instruction in reversed(block.instructions):
                replaced[block].update(instruction.targets)
                used[block].difference_update(instruction.targets)
                used[block].update(self._uses(instruction))
            used[block] &= self.needed
        has_changed = True
        while has_changed:
            has_changed = False
            for block in reversed(blocks):
                later = frozenset().union(*(one.live for one in block.successors))
                live = (later - replaced[block]) | used[block]
                has_changed |= len(live) > len(block.live)
                block.live = live
                effort.spend(2 + len(live) // 10)
        for block in blocks:
            if ADDRESSED_MEMORY in block.live:
                effort.spend(len(self.addressed) // 10)
                block.live |= self.addressed


def address_of(instruction: Instruction) -> AddressOperand:
    """For a copy, that of its source."""
    addresses = [one for one in instruction.sources if isinstance(one, AddressOperand)]
    if not addresses:
        raise NotUnderstoodError("its PTX is malformed")
    return addresses[-1]


def _has_effect(instruction: Instruction) -> bool:
    """Whether it may touch memory that other work can see."""
    opcode = instruction.opcode
    if opcode.action in _MEMORY_ACTIONS:
        return opcode.space not in _LOCAL_SPACES
    return opcode.action is Action.UNKNOWN


def _needed_by_effects(block: Block) -> Iterator[str | Block]:
    for instruction in filter(_has_effect, block.instructions):
        yield block
        if instruction.opcode.action is not Action.UNKNOWN:
            yield str(address_of(instruction).base)


def _join_straight_runs(entry: Block) -> list[Block]:
    blocks = flow.blocks_from(entry)
    predecessors, joined = flow.predecessors_in(blocks), set()
    for block in blocks:
        while block not in joined and len(block.successors) == 1:
            (following,) = block.successors
            if len(predecessors[following]) > 1:
                break
            joined.add(following)
            block.instructions += following.instructions
            block.successors, block.condition = following.successors, following.condition
    return flow.blocks_from(entry)
