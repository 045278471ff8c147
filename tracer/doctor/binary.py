"""What one ELF file says about itself."""

import os
from dataclasses import dataclass
from typing import Any

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from ..symbols.dynamic_symbols import dynamic_symbols
from ..symbols.resolver import separate_debug_file

_IS_PIE = 0x08000000  # DF_1_PIE


@dataclass(frozen=True, eq=False)
class Binary:
    path: str
    machine: tuple[str, int]
    is_program: bool
    has_interpreter: bool
    soname: str | None
    needed: tuple[str, ...]
    rpath: str | None
    runpath: str | None
    imports: frozenset[str]
    exports: frozenset[str]
    # With those of its separate debug file.
    sections: frozenset[str]

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def constants(self) -> bytes:
        with open(self.path, "rb") as file:
            section = ELFFile(file).get_section_by_name(".rodata")
            return bytes(section.data()) if section else b""


def read_binary(path: str) -> Binary | None:
    """None unless `path` is a program or shared library that can be read."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            elf = ELFFile(file)
            return _describe(path, elf) if elf["e_type"] in ("ET_EXEC", "ET_DYN") else None
    except Exception:  # A damaged file makes pyelftools raise errors of many classes.
        return None


def _describe(path: str, elf: ELFFile) -> Binary:
    tags: list[Any] = [
        tag
        for segment in elf.iter_segments()
        if isinstance(segment, DynamicSegment)
        for tag in segment.iter_tags()
    ]
    last = {tag["d_tag"]: tag for tag in tags}
    is_pie = "DT_FLAGS_1" in last and bool(last["DT_FLAGS_1"]["d_val"] & _IS_PIE)
    imports, exports = dynamic_symbols(elf)
    return Binary(
        path=path,
        machine=(elf.get_machine_arch(), elf.elfclass),
        is_program=elf["e_type"] == "ET_EXEC" or is_pie,
        has_interpreter=any(elf.iter_segments("PT_INTERP")),
        soname=getattr(last.get("DT_SONAME"), "soname", None),
        needed=tuple(tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"),
        rpath=getattr(last.get("DT_RPATH"), "rpath", None),
        runpath=getattr(last.get("DT_RUNPATH"), "runpath", None),
        imports=imports,
        exports=exports,
        sections=_section_names(elf) | _debug_section_names(elf),
    )


def _section_names(elf: ELFFile) -> frozenset[str]:
    return frozenset(one.name for one in elf.iter_sections() if one["sh_type"] != "SHT_NOBITS")


def _debug_section_names(elf: ELFFile) -> frozenset[str]:
    path = separate_debug_file(elf)
    if path is None:
        return frozenset()
    with open(path, "rb") as file:
        return _section_names(ELFFile(file))
