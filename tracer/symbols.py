"""Resolves return addresses to functions and source lines."""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from .demangle import function_name
from .events import Frame
from .privacy import home_directory, scrub
from .source_lines import SourceLine, find_source_lines

_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION_TYPE = 2
_LOCAL_BINDING = 0
_DEBUG_ROOT = Path("/usr/lib/debug/.build-id")


class _Function(NamedTuple):
    symbol: str
    is_global: bool


def resolve_frames(
    module: str, offsets: Iterable[int], with_lines: bool = True
) -> dict[int, Frame]:
    """Raises whatever pyelftools raises for a file that it cannot read."""
    name = module_name(module)
    # A return address can be the first byte of the next function; the call is just before it.
    calls = sorted(offset - 1 for offset in offsets)
    path = module_file(module)
    with open(path, "rb") as file:
        elf = ELFFile(file)
        exported = _functions_at(elf, ".dynsym", calls)
        is_program = any(elf.iter_segments("PT_INTERP"))
        debug_path = separate_debug_file(elf) or path
    with open(debug_path, "rb") as file:
        elf = ELFFile(file)
        private = _functions_at(elf, ".symtab", calls)
        lines = find_source_lines(elf, calls) if with_lines else {}

    frames = {}
    for call in calls:
        function = exported.get(call) or private.get(call)
        # A program exports next to nothing, so there external linkage counts instead.
        is_exported = call in exported or bool(is_program and function and function.is_global)
        source = lines.get(call, SourceLine("", 0))
        frames[call + 1] = Frame(
            name,
            call + 1,
            scrub(function_name(function.symbol)) if function else None,
            is_exported,
            scrub(source.file) or None,
            source.line or None,
        )
    return frames


def module_file(module: str) -> str:
    return f"{home_directory()}{module[1:]}" if module.startswith("~/") else module


def module_name(module: str) -> str:
    return scrub(os.path.basename(module)) or "?"


def separate_debug_file(elf: ELFFile) -> Path | None:
    notes = elf.get_section_by_name(".note.gnu.build-id")
    if notes is None:
        return None
    note_header_size = 16
    build_id = notes.data()[note_header_size:].hex()
    path = _DEBUG_ROOT / build_id[:2] / f"{build_id[2:]}.debug"
    return path if path.is_file() else None


def _functions_at(elf: ELFFile, table_name: str, addresses: list[int]) -> dict[int, _Function]:
    found: dict[int, _Function] = {}
    for function, covered in _covering_functions(elf, table_name, addresses):
        for address in covered:
            # Aliases share an address. The choice must not depend on their order in the table.
            found[address] = min(function, found.get(address, function))
    return found


def _covering_functions(
    elf: ELFFile, table_name: str, addresses: list[int]
) -> Iterator[tuple[_Function, list[int]]]:
    table = elf.get_section_by_name(table_name)
    if table is None or table["sh_type"] == "SHT_NOBITS":
        return
    names = elf.get_section(table["sh_link"]).data()
    # Unpacking the entries directly is some hundred times faster than pyelftools' symbol objects.
    for name_at, info, _, section, start, size in _SYMBOL.iter_unpack(table.data()):
        if section == 0 or info & 0xF != _FUNCTION_TYPE:
            continue
        covered = addresses[bisect_left(addresses, start) : bisect_left(addresses, start + size)]
        if covered:
            symbol = names[name_at : names.index(b"\0", name_at)].decode(errors="replace")
            yield _Function(symbol.partition("@")[0], info >> 4 != _LOCAL_BINDING), covered
