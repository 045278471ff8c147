"""Resolves return addresses to functions and source lines."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from ..errors import HazardTraceError
from ..libraries import native_library
from ..privacy import home_directory, scrub
from ..spool.records import PythonLine
from ..trace.events import PYTHON_MODULE, Frame
from ..trace.schema import LONGEST_NAME
from .demangle import function_name
from .elf import has_interpreter, names_ggml, open_elf, separate_debug_file, symbol_table
from .source_lines import SourceLine, find_source_lines

_FUNCTION_TYPE = 2
_LOCAL_BINDING = 0
# A static function, one in an anonymous namespace or another function, or a compiler's copy.
_INTERNAL_SYMBOL = re.compile(r"^_Z[LZ]|_GLOBAL__N_|\.")


class _Function(NamedTuple):
    symbol: str
    is_global: bool
    start: int


class _SymbolTable:
    def __init__(self, elf: ELFFile, section_type: str) -> None:
        entries, self._names = symbol_table(elf, section_type)
        self._functions = sorted(
            (start, start + size, name_at, info >> 4 != _LOCAL_BINDING)
            for name_at, info, _, section, start, size in entries
            if section != 0 and info & 0xF == _FUNCTION_TYPE
        )
        self._reach = list(accumulate((function[1] for function in self._functions), max))

    def function_at(self, address: int) -> _Function | None:
        first = bisect_right(self._reach, address)
        last = bisect_right(self._functions, address, key=lambda function: function[0])
        covering = (
            _Function(self._name(name_at), is_global, start)
            for start, end, name_at, is_global in self._functions[first:last]
            if address < end
        )
        # Aliases share an address. The choice must not depend on their order in the table.
        return min(covering, default=None)

    def _name(self, start: int) -> str:
        symbol = self._names[start : self._names.index(b"\0", start)]
        return symbol.decode(errors="replace").partition("@")[0]


class Module:
    """A program or library. Raises whatever pyelftools raises for a file that it cannot read."""

    def __init__(self, module: str, root: Path | None = None) -> None:
        self._name = module_name(module)
        path = module_file(module, root)
        with open_elf(path) as elf:
            self._exported = _SymbolTable(elf, "SHT_DYNSYM")
            self._is_program = has_interpreter(elf)
            exports_ggml = names_ggml(elf, "SHT_DYNSYM")
            self._debug_path = separate_debug_file(elf) or path
        self._stamp = _stamp(self._debug_path)
        with open_elf(self._debug_path) as elf:
            self._private = _SymbolTable(elf, "SHT_SYMTAB")
            self._hides_ggml = not exports_ggml and names_ggml(elf, "SHT_SYMTAB")

    def frame(self, offset: int) -> Frame:
        """Without its source line, which is slow to find."""
        # A return address can be the first byte of the next function; the call is just before it.
        exported = self._exported.function_at(offset - 1)
        function = exported or self._private.function_at(offset - 1)
        if function is None:
            return Frame(self._name, offset)
        is_exported = bool(exported) or self._has_external_linkage(function)
        name, within = scrub(function_name(function.symbol)), f"+{offset - function.start:#x}"
        place = scrub(function.symbol)[: LONGEST_NAME - len(within)] + within
        return Frame(self._name, offset, name, is_exported, place=place)

    def _has_external_linkage(self, function: _Function) -> bool:
        """It counts as an export where there are next to none, so that ids are a shared build's."""
        if self._is_program:
            return function.is_global
        # The linker has made what such a library hides local, so only the name tells.
        return self._hides_ggml and not _INTERNAL_SYMBOL.search(function.symbol)

    def source_lines(self, offsets: Iterable[int]) -> dict[int, SourceLine]:
        """None are known if the file has been rebuilt since its names were read."""
        if _stamp(self._debug_path) != self._stamp:
            return {}
        with open_elf(self._debug_path) as elf:
            lines = find_source_lines(elf, sorted({offset - 1 for offset in offsets}))
        return {call + 1: SourceLine(scrub(one.file), one.line) for call, one in lines.items()}


def python_frame(place: PythonLine) -> Frame:
    file = scrub(os.path.normpath(place.file))[:LONGEST_NAME] if place.file else None
    function = scrub(place.function)[:LONGEST_NAME] or "?"
    offset = max(place.line - place.first_line, 0)
    return Frame(PYTHON_MODULE, offset, function, True, file, place.line or None)


def _stamp(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def open_module(module: str, root: Path | None = None) -> Module:
    return _open_module(module, root, _stamp(module_file(module, root)))


@lru_cache(maxsize=64)
def _open_module(module: str, root: Path | None, stamp: tuple[int, int]) -> Module:
    return Module(module, root)


def module_file(module: str, root: Path | None = None) -> str:
    """`root` stands for the / of the program's own file system."""
    if own := re.fullmatch(r"libhazard_(\w+)\.so", module):
        with suppress(HazardTraceError):
            return str(native_library(own[1]))
    path = f"{home_directory()}{module[1:]}" if module.startswith("~/") else module
    return f"{root}/{path}" if root else path


def module_name(module: str) -> str:
    return scrub(os.path.basename(module)) or "?"
