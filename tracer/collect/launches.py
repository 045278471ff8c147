"""Narrows the recorder's guess of what a launch touches to what the kernel's PTX does.

The newest PTX in an image stands for all of its code, whatever __CUDA_ARCH__ changes. If the image
has machine code for a later generation of GPUs, the guess is kept as well.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from ..kernels.arguments import Launch
from ..kernels.extents import Piece
from ..kernels.kernel import Effects, Kernel, TouchedBytes
from ..kernels.ptx import PtxModule
from ..spool.layout import SpooledAccess, SpooledBuffer, SpooledKernel
from ..spool.ptx_files import read_ptx_file
from ..spool.records import SpooledFootprint, SpooledLaunch
from ..symbols.demangle import function_name
from ..trace.events import Gap, GapKind, KernelUse, Layer, Memory, Mode

_KNOWN_MODULES = 4
_KNOWN_KERNELS = 4096
_MOST_NAMED = 16
"""So many kernels are named in the gaps of each kind."""
_UNNAMED_SCOPE = re.compile(r"^_INTERNAL_\w+::|\(anonymous namespace\)::")
_NEWER_CODE = "it also has machine code for newer GPUs than its PTX is for"
_UNWATCHED = (
    "reads pinned memory through a pointer that is not declared const, so the host's direct "
    "stores to it are not watched; --watch-reads watches them"
)
_OVERRUN = "uses bytes outside the allocation that its argument points into; those are not checked"


class KernelCode:
    """The kernels of a spool's PTX files. Each is read at its first launch."""

    def __init__(self, spool: Path, add_gap: Callable[[Gap], None]) -> None:
        self._spool, self._add_gap = spool, add_gap
        self._module = lru_cache(_KNOWN_MODULES)(self._read_module)
        self._code = lru_cache(_KNOWN_KERNELS)(self._read_kernel)
        self._named: dict[GapKind, set[str]] = defaultdict(set)

    def footprint(
        self,
        kernel: SpooledKernel,
        launch: SpooledLaunch,
        number_of_variable: Callable[[SpooledBuffer], int],
    ) -> SpooledFootprint:
        guesses = launch.guesses
        code, has_newer_code = self._code(kernel.ptx_file, kernel.symbol)
        effects = code.effects(Launch(launch.sizes, launch.arguments, tuple(guesses)))
        if has_newer_code:
            effects = effects._replace(is_complete=False, limit=effects.limit or _NEWER_CODE)
        if launch.is_graph_step:  # The graph's own footprint is the bound.
            sure = (one for one in effects.extents if one.is_sure and one.target in guesses)
            accesses = [part for one in sure for part in _placed(one, guesses[int(one.target)])]
            return SpooledFootprint.of(launch.id, accesses)
        self._state_gaps(kernel.name, launch, effects)
        accesses = []
        for extent in effects.extents:
            if isinstance(extent.target, int):
                accesses += _placed(extent, guesses[extent.target])
            elif size := code.variables[extent.target].size:
                variable = _variable(kernel, extent.target, size, launch.device)
                whole = _whole(number_of_variable(variable), variable)
                accesses += _placed(extent, whole)
        if not effects.is_complete:
            accesses += (one._replace(consumer=KernelUse.of(one.mode)) for one in guesses.values())
        return SpooledFootprint.of(launch.id, accesses)

    def _read_module(self, file: str) -> tuple[PtxModule, bool]:
        text, has_newer_code = read_ptx_file(self._spool, file)
        return PtxModule(text), has_newer_code

    def _read_kernel(self, file: str, symbol: str) -> tuple[Kernel, bool]:
        module, has_newer_code = self._module(file)
        return Kernel(module, symbol), has_newer_code

    def _state_gaps(self, name: str, launch: SpooledLaunch, effects: Effects) -> None:
        if effects.follows_pointers:
            what = "uses memory that neither an argument nor a variable names, as through a "
            self._state(GapKind.POINTERS, name, what + "pointer that it loads; that is not checked")
        if effects.limit:
            self._state(GapKind.BOUNDS, name, f"has bytes that are guessed: {effects.limit}")
        for extent in effects.extents:
            if extent.mode is Mode.READ and extent.target in launch.unwatched:
                self._state(GapKind.UNWATCHED, name, _UNWATCHED)
            if isinstance(extent.target, int) and _overruns(extent, launch.guesses[extent.target]):
                self._state(GapKind.MEMORY, name, _OVERRUN)

    def _state(self, kind: GapKind, name: str, what: str) -> None:
        named = self._named[kind]
        if len(named) < _MOST_NAMED:
            named.add(name)
        self._add_gap(Gap(kind, f"{f'the kernel {name}' if name in named else 'a kernel'} {what}"))


@lru_cache(maxsize=1024)
def _variable(kernel: SpooledKernel, symbol: str, size: int, device: str) -> SpooledBuffer:
    """As the recorder defines one when the program names it."""
    name = _UNNAMED_SCOPE.sub("", function_name(symbol))
    kinds = Memory.DEVICE, False, False, "any"
    return SpooledBuffer(
        0, 0, 0, size, *kinds, name, Layer.CUDA, device, f"{kernel.image} {symbol}"
    )


def _overruns(extent: TouchedBytes, reach: SpooledAccess) -> bool:
    """A correct kernel does so where virtual memory is mapped in several pieces."""
    piece = extent.piece
    return extent.is_sure and (piece.start < -reach.offset or piece.end > reach.length)


def _whole(number: int, variable: SpooledBuffer) -> SpooledAccess:
    return SpooledAccess(
        number, 0, variable.size, Mode.WRITE, False, -1, 0, 0, 0, variable.name, ""
    )


def _placed(extent: TouchedBytes, reach: SpooledAccess) -> Iterator[SpooledAccess]:
    """The part that lies between the allocation's start and the end of the pointer's reach."""
    start, width, stride, rows = extent.piece
    start += reach.offset
    end = min(Piece(start, width, stride, rows).end, reach.offset + reach.length)
    parts = [(max(start, 0), end, stride)]
    if start < 0 and stride:
        start %= stride
        parts = [(0, min(start - stride + width, end), 0), (start, end, stride)]
    for start, end, stride in parts:
        has_gaps = stride and end - start > width
        if start < end:
            yield reach._replace(
                offset=start,
                length=end - start,
                mode=extent.mode,
                exact=extent.is_sure,
                width=width if has_gaps else 0,
                stride=stride if has_gaps else 0,
                consumer=extent.use,
            )
