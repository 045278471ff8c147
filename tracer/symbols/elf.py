"""Reads ELF files. For a damaged one, pyelftools raises errors of many classes."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

_SYMBOL = struct.Struct("<IBBHQQ")
_DEBUG_ROOT = Path("/usr/lib/debug/.build-id")
_NOTE_HEADER_SIZE = 16


@contextmanager
def open_elf(path: str | Path) -> Iterator[ELFFile]:
    if not os.path.isfile(path):  # Opening a pipe would block.
        raise FileNotFoundError(path)
    with open(path, "rb") as file:
        yield ELFFile(file)


def has_interpreter(elf: ELFFile) -> bool:
    return any(elf.iter_segments("PT_INTERP"))


def symbol_table(elf: ELFFile, section_type: str) -> tuple[Iterator[tuple[int, ...]], bytes]:
    """A 64-bit little-endian table's entries, and the strings that they name.

    Unpacking the entries directly is some hundred times faster than pyelftools' symbol objects.
    """
    for table in elf.iter_sections(section_type):
        return _SYMBOL.iter_unpack(table.data()), elf.get_section(table["sh_link"]).data()
    return iter(()), b""


def names_ggml(elf: ELFFile, section_type: str) -> bool:
    """Whether that symbol table defines ggml's functions, and does not only import them."""
    entries, strings = symbol_table(elf, section_type)
    name = b"ggml_nbytes\0"
    return name in strings and any(
        section != 0 and strings.startswith(name, name_at)
        for name_at, _, _, section, _, _ in entries
    )


def imports_and_exports(elf: ELFFile) -> tuple[frozenset[str], frozenset[str]]:
    entries, strings = symbol_table(elf, "SHT_DYNSYM")
    names = strings.decode("latin-1")
    # The loader needs no section headers, so a file can be stripped of them.
    symbols = [
        (names[start : names.index("\0", start)], section != 0)
        for start, _, _, section, _, _ in entries
    ] or [
        (symbol.name, symbol["st_shndx"] != "SHN_UNDEF")
        for segment in dynamic_segments(elf)
        for symbol in segment.iter_symbols()
    ]
    return (
        frozenset(name for name, is_defined in symbols if name and not is_defined),
        frozenset(name for name, is_defined in symbols if name and is_defined),
    )


def dynamic_segments(elf: ELFFile) -> list[DynamicSegment]:
    return [segment for segment in elf.iter_segments() if isinstance(segment, DynamicSegment)]


def separate_debug_file(elf: ELFFile) -> Path | None:
    notes = elf.get_section_by_name(".note.gnu.build-id")
    build_id = notes.data()[_NOTE_HEADER_SIZE:].hex() if notes else ""
    path = _DEBUG_ROOT / build_id[:2] / f"{build_id[2:]}.debug"
    return path if path.is_file() else None
