"""What one ELF file says about itself."""

import os
from contextlib import suppress
from typing import Any

from elftools.elf.elffile import ELFFile

from ..symbols.elf import (
    dynamic_segments,
    imports_and_exports,
    names_ggml,
    open_elf,
    separate_debug_file,
)

_IS_PIE = 0x08000000  # DF_1_PIE


class Binary:
    def __init__(self, path: str, elf: ELFFile) -> None:
        tags: list[Any] = [tag for segment in dynamic_segments(elf) for tag in segment.iter_tags()]
        last = {tag["d_tag"]: tag for tag in tags}
        is_pie = "DT_FLAGS_1" in last and bool(last["DT_FLAGS_1"]["d_val"] & _IS_PIE)
        self.path = path
        self.name = os.path.basename(path)
        self.machine = elf.get_machine_arch(), elf.elfclass
        self.is_program: bool = elf["e_type"] == "ET_EXEC" or is_pie
        self.needed: list[str] = [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
        self.soname: str | None = getattr(last.get("DT_SONAME"), "soname", None)
        self.rpath: str | None = getattr(last.get("DT_RPATH"), "rpath", None)
        self.runpath: str | None = getattr(last.get("DT_RUNPATH"), "runpath", None)
        self.imports, self.exports = imports_and_exports(elf)
        with open_elf(separate_debug_file(elf) or path) as debug:
            sections = [*elf.iter_sections(), *debug.iter_sections()]
        self.sections = {one.name for one in sections if one["sh_type"] != "SHT_NOBITS"}

    def provides(self, function: str) -> bool:
        """Whether it is a shared library that exports the function."""
        return not self.is_program and function in self.exports

    def names_ggml(self) -> bool:
        """Whether it holds ggml's functions, and a symbol table that says where."""
        with open_elf(self.path) as elf:
            return names_ggml(elf, "SHT_SYMTAB") or names_ggml(elf, "SHT_DYNSYM")

    def constants(self) -> bytes:
        with open_elf(self.path) as elf:
            section = elf.get_section_by_name(".rodata")
            return bytes(section.data()) if section else b""


def read_binary(path: str) -> Binary | None:
    """None unless `path` is a program or shared library that can be read."""
    with suppress(Exception), open_elf(path) as elf:
        return Binary(path, elf) if elf["e_type"] in ("ET_EXEC", "ET_DYN") else None
    return None
