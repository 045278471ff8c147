"""The names that an ELF file imports and exports."""

import struct
from typing import NamedTuple

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

_NAME_AND_SECTION = struct.Struct("<I2xH16x")
_UNDEFINED = 0


class DynamicSymbols(NamedTuple):
    imports: frozenset[str]
    exports: frozenset[str]


def dynamic_symbols(elf: ELFFile) -> DynamicSymbols:
    """Takes a 64-bit little-endian file. Raises whatever pyelftools raises for a damaged one."""
    symbols = _from_section(elf) or _from_segment(elf)
    return DynamicSymbols(
        frozenset(name for name, is_import in symbols if name and is_import),
        frozenset(name for name, is_import in symbols if name and not is_import),
    )


def _from_section(elf: ELFFile) -> list[tuple[str, bool]]:
    table = next(elf.iter_sections("SHT_DYNSYM"), None)
    if table is None:
        return []
    names = elf.get_section(table["sh_link"]).data().decode("latin-1")
    # Unpacking the entries directly is some hundred times faster than pyelftools' symbol objects.
    return [
        (names[start : names.index("\0", start)], section == _UNDEFINED)
        for start, section in _NAME_AND_SECTION.iter_unpack(table.data())
    ]


def _from_segment(elf: ELFFile) -> list[tuple[str, bool]]:
    """The loader needs no section headers, so a file can be stripped of them."""
    return [
        (symbol.name, symbol["st_shndx"] == "SHN_UNDEF")
        for segment in elf.iter_segments()
        if isinstance(segment, DynamicSegment)
        for symbol in segment.iter_symbols()
    ]
