"""What the launches of one kernel touch. Each distinct launch is worked out once."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..trace.events import KernelUse, Mode
from .arguments import Arguments, Launch
from .boxes import Boxes, united
from .extents import FROM_POINTER, Bytes, Piece, around, bytes_at, limited
from .geometry import Geometry, NeedsDigitError, any_geometry
from .interpreter import Interpreter, Touch
from .opcodes import Action, Space
from .program import Program
from .ptx import Declaration, Effort, NotUnderstoodError, PtxModule, TooCostlyError
from .slicing import Slice
from .state import POINTER_SIZE
from .values import STRAY, Affine

MOST_EFFORT = 12_000
"""For the whole grid of one launch, and half as much for its first and last threads."""
_FIRST_ALLOWANCE, _ALLOWANCE_PER_LAUNCH = 100 * MOST_EFFORT, 100
"""A kernel whose launches keep differing gets only so much, lest the collector fall behind."""
_KNOWN_LAUNCHES = 4096
_MOST_LOOSE_PIECES = 512

Target = int | str
"""The place of a pointer among the arguments, or the name of a variable."""


class TouchedBytes(NamedTuple):
    target: Target
    mode: Mode
    use: KernelUse
    piece: Piece
    """From the pointer, or the variable's start. It may reach outside the allocation."""
    is_sure: bool


class Effects(NamedTuple):
    extents: tuple[TouchedBytes, ...]
    follows_pointers: bool = False
    """Whether it may also use memory that no argument and no variable names."""
    is_complete: bool = True
    """If not, it may do anything with each of its pointers."""
    limit: str = ""
    """Why it was not followed as far as its data allows."""


_Kind = tuple[Target, Mode, KernelUse]


class Kernel:
    def __init__(self, module: PtxModule, symbol: str) -> None:
        self.variables: dict[str, Declaration] = {}
        self._slice: Slice | None = None
        self._limit = "its PTX touches no memory, as when it was built for another GPU"
        try:
            program = Program(module, symbol)
            self.variables = {one.name: one for one in program.module_variables()}
            sliced = Slice(program)
            self._slice = sliced if sliced.has_effects else None
        except Exception as error:
            self._limit = _reason(error)
        self._used = 0
        """The bits of the arguments that have mattered to any launch."""
        self._known: dict[Hashable, Effects] = {}
        self._directions: dict[Hashable, tuple[Effects, int]] = {}
        """Each with the bits that it rests on."""
        self._allowance = _FIRST_ALLOWANCE

    def effects(self, launch: Launch) -> Effects:
        self._allowance = min(self._allowance + _ALLOWANCE_PER_LAUNCH, _FIRST_ALLOWANCE)
        if known := self._known.get(self._key(launch)):
            return known
        if self._slice is None:
            return self._given_up(self._limit)
        if len(launch.arguments) != self._slice.size_of_arguments or not all(launch.sizes):
            return self._given_up("its PTX has other parameters than its launch")
        if self._allowance <= 0:
            limit = "too many of its launches differ"
            return self._any_launch(self._slice, launch)[0]._replace(limit=limit)
        arguments = Arguments(launch, knows_numbers=True)
        effects = self._work_out(self._slice, launch, arguments)
        if arguments.used & ~self._used or len(self._known) >= _KNOWN_LAUNCHES:
            self._known.clear()
        self._used |= arguments.used
        self._known[self._key(launch)] = effects
        return effects

    def _key(self, launch: Launch) -> Hashable:
        numbers = int.from_bytes(launch.arguments, "little") & self._used
        return launch.sizes, launch.pointers, len(launch.arguments), numbers

    def _work_out(self, sliced: Slice, launch: Launch, arguments: Arguments) -> Effects:
        """Where the whole grid leaves a bound, two single threads can still give sure bytes."""
        geometry = Geometry(launch.sizes)
        try:
            effects, may_wait = self._run(sliced, geometry, arguments, MOST_EFFORT)
            if effects.limit or may_wait:
                return effects
        except NotUnderstoodError as error:
            effects, used = self._any_launch(sliced, launch)
            arguments.used |= used
            if effects.limit or sliced.polling:
                return effects
            effects = effects._replace(limit=str(error))
        if all(extent.is_sure for extent in effects.extents) or not geometry.boxes[0].ranges:
            return effects
        extents = effects.extents
        for is_last in (False, True):
            with suppress(NotUnderstoodError):
                own, _ = self._run(sliced, geometry.narrowed(is_last), arguments, MOST_EFFORT // 4)
                extents += tuple(one for one in own.extents if one.is_sure)
        return effects._replace(extents=_tidied(_grouped(extents)))

    def _any_launch(self, sliced: Slice, launch: Launch) -> tuple[Effects, int]:
        """The direction of each pointer, which holds for all launches with these pointers."""
        words = struct.iter_unpack("<Q", launch.arguments)
        key = launch.pointers, bytes(map(any, words))
        if key not in self._directions:
            if len(self._directions) >= _KNOWN_LAUNCHES // POINTER_SIZE:
                return self._given_up("too many of its launches differ"), 0
            arguments = Arguments(launch, knows_numbers=False)
            try:
                effects, _ = self._run(sliced, any_geometry(), arguments, 3 * MOST_EFFORT)
            except NotUnderstoodError as error:
                effects = self._given_up(str(error))
            self._directions[key] = effects, arguments.used
        return self._directions[key]

    def _run(
        self, sliced: Slice, geometry: Geometry, arguments: Arguments, allowed: int
    ) -> tuple[Effects, bool]:
        """Also returns whether the kernel may wait for another."""
        effort = Effort(allowed)
        try:
            while True:
                run = Interpreter(sliced, geometry, arguments, effort)
                try:
                    run.run()
                    return self._summary(run, Effort(allowed)), run.may_wait
                except NeedsDigitError as error:
                    geometry = geometry.cut(error.axis, error.radix)
        except Exception as error:
            raise NotUnderstoodError(_reason(error)) from error
        finally:
            self._allowance -= allowed - effort.left

    def _summary(self, run: Interpreter, effort: Effort) -> Effects:
        follows_pointers = any(touch.memory is STRAY for touch in run.touches)
        if run.not_understood:
            limit = f"`{run.not_understood[:40]}` is not understood"
            return self._given_up(limit)._replace(follows_pointers=follows_pointers)
        found: dict[_Kind, Bytes] = defaultdict(lambda: Bytes([], []))
        for kind, part in self._bytes_of(run.touches):
            effort.spend(1 + (len(part.sure) + len(part.others)) // 4)
            found[kind].others.extend(part.others)
            (found[kind].others if run.may_wait else found[kind].sure).extend(part.sure)
        # A pointer that it has stored, or whose way was lost, may be among those that it follows.
        return Effects(_tidied(found), follows_pointers, is_complete=not follows_pointers)

    def _bytes_of(self, touches: list[Touch]) -> Iterator[tuple[_Kind, Bytes]]:
        alike: dict[tuple[_Kind, Affine | None, int, int], Boxes] = defaultdict(list)
        for memory, offset, size, opcode, boxes in touches:
            if isinstance(memory.name, int) or memory.name in self.variables:
                mode = Mode.READ if opcode.action is Action.LOAD else Mode.WRITE
                use = KernelUse.ATOMIC if opcode.is_atomic else KernelUse.of(mode)
                alike[(memory.name, mode, use), offset, size, len(boxes[0].ranges)] += boxes
        for (kind, offset, size, _), boxes in alike.items():
            for box in united(boxes):
                yield kind, bytes_at(offset, size, box) if offset else Bytes([], [FROM_POINTER])

    def _given_up(self, limit: str) -> Effects:
        modes = {
            name: Mode.READ if variable.space is Space.CONST else Mode.WRITE
            for name, variable in self.variables.items()
        }
        extents = (
            TouchedBytes(name, mode, KernelUse.of(mode), FROM_POINTER, False)
            for name, mode in modes.items()
        )
        return Effects(tuple(extents), is_complete=False, limit=limit)


def _reason(error: Exception) -> str:
    """A fault in the analysis costs one kernel its bytes, and not the collector its life."""
    if isinstance(error, RecursionError):
        error = TooCostlyError()
    if isinstance(error, NotUnderstoodError):
        return str(error)
    return f"hazard-trace failed on its PTX with {type(error).__name__}; please report that"


def _grouped(extents: tuple[TouchedBytes, ...]) -> dict[_Kind, Bytes]:
    found: dict[_Kind, Bytes] = defaultdict(lambda: Bytes([], []))
    for target, mode, use, piece, is_sure in extents:
        found[target, mode, use][not is_sure].append(piece)
    return found


def _tidied(found: dict[_Kind, Bytes]) -> tuple[TouchedBytes, ...]:
    """A plain write conflicts with all that any access would, so it stands for the others."""
    extents: list[TouchedBytes] = []
    written: dict[Target, Bytes] = defaultdict(lambda: Bytes([], []))
    for kind in sorted(found, key=lambda kind: (kind[2] is not KernelUse.STORE, str(kind))):
        sure, others = found[kind]
        if len(sure) + len(others) > _MOST_LOOSE_PIECES:
            sure, others = sure[:_MOST_LOOSE_PIECES:8], [around(sure + others)]
        stores = written[kind[0]]
        sure, others = limited(Bytes(sure, others), stores)
        if kind[2] is KernelUse.STORE:
            written[kind[0]] = Bytes(sure, others)
        extents += (TouchedBytes(*kind, piece, True) for piece in sure)
        extents += (TouchedBytes(*kind, piece, False) for piece in others)
    return tuple(extents)
