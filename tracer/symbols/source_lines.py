"""Looks addresses up in DWARF line tables."""

import json
import os
import posixpath
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.dwarfinfo import DWARFInfo
from elftools.elf.elffile import ELFFile

SHARED_LINES = "HAZARD_TRACE_SHARED_LINES"
"""The variable that names a folder in which runs of one build share the lines that they find."""
_LARGEST_TABLE = 4 << 20
"""Only generated code has more in one unit. hip-python 6 has, and decoding it takes a minute."""


class SourceLine(NamedTuple):
    file: str
    line: int


def find_source_lines(elf: ELFFile, addresses: list[int]) -> dict[int, SourceLine]:
    """Takes sorted addresses. Those without debug information are left out."""
    if elf.get_section_by_name(".debug_line") is None:
        return {}
    if not (folder := os.environ.get(SHARED_LINES)):
        return _decode_lines(elf, addresses)
    file = os.fstat(elf.stream.fileno())
    shared = Path(folder, f"{file.st_dev}-{file.st_ino}-{file.st_mtime_ns}.lines")
    known: dict[int, Any] = {}
    with suppress(OSError, ValueError):  # Another run may be in the middle of a line.
        known.update(map(json.loads, shared.read_text().splitlines()))
    if new := [address for address in addresses if address not in known]:
        found = dict.fromkeys(new) | _decode_lines(elf, new)
        with suppress(OSError), shared.open("a") as lines:
            lines.write("".join(f"{json.dumps(pair)}\n" for pair in found.items()))
        known |= found
    return {address: SourceLine(*known[address]) for address in addresses if known[address]}


def _decode_lines(elf: ELFFile, addresses: list[int]) -> dict[int, SourceLine]:
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    lines: dict[int, SourceLine] = {}
    for unit in _units_holding(dwarf, addresses):
        lines.update(_lines_in(dwarf, unit, addresses))
        if len(lines) == len(addresses):
            break
    return lines


def _units_holding(dwarf: DWARFInfo, addresses: list[int]) -> Iterator[CompileUnit]:
    """Line tables are slow to decode, so only those of the right units are."""
    index = dwarf.get_aranges()
    if index is None:
        yield from (unit for unit in dwarf.iter_CUs() if _may_hold(dwarf, unit, addresses))
        return
    offsets = {index.cu_offset_at_addr(address) for address in addresses}
    yield from (dwarf.get_CU_at(offset) for offset in offsets if offset is not None)


def _may_hold(dwarf: DWARFInfo, unit: CompileUnit, addresses: list[int]) -> bool:
    attributes = unit.get_top_DIE().attributes
    if "DW_AT_high_pc" in attributes and "DW_AT_low_pc" in attributes:
        start = attributes["DW_AT_low_pc"].value
        return bool(_between(addresses, start, start + attributes["DW_AT_high_pc"].value))
    range_lists = dwarf.range_lists()
    if "DW_AT_ranges" not in attributes or range_lists is None:
        return False
    base = attributes["DW_AT_low_pc"].value if "DW_AT_low_pc" in attributes else 0
    entries: list[Any] = range_lists.get_range_list_at_offset(
        attributes["DW_AT_ranges"].value, unit
    )
    for entry in entries:
        if hasattr(entry, "base_address"):
            base = entry.base_address
            continue
        origin = 0 if entry.is_absolute else base
        if _between(addresses, origin + entry.begin_offset, origin + entry.end_offset):
            return True
    return False


def _between(addresses: list[int], start: int, end: int) -> list[int]:
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]


def _lines_in(
    dwarf: DWARFInfo, unit: CompileUnit, addresses: list[int]
) -> Iterator[tuple[int, SourceLine]]:
    program = dwarf.line_program_for_CU(unit)
    if program is None or program.header["unit_length"] > _LARGEST_TABLE:
        return
    rows = (entry.state for entry in program.get_entries() if entry.state is not None)
    for row, following in pairwise(rows):
        if not row.end_sequence:
            for address in _between(addresses, row.address, following.address):
                yield address, SourceLine(_file_name(unit, program.header, row.file), row.line)


def _file_name(unit: CompileUnit, header: Any, number: int) -> str:
    working_directory = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    base = working_directory.value if working_directory else b""
    # Before DWARF 5, files count from 1 and directory 0 is implied.
    counts_from_zero = header["version"] >= 5
    entry = header["file_entry"][number if counts_from_zero else number - 1]
    directories = [*([] if counts_from_zero else [b""]), *header["include_directory"]]
    path: bytes = posixpath.join(base, directories[entry.dir_index], entry.name)
    return posixpath.normpath(path).decode(errors="replace")
