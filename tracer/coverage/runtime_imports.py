"""Finds what a file uses of a GPU runtime and the recorder does not model."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from ..harmless_calls import is_harmless
from ..libraries import native_library
from ..symbols.elf import imports_and_exports, open_elf, symbol_table
from .vendors import is_gpu_name, is_vendor_library


def unmodelled_imports(path: str) -> list[str]:
    """The imports that could order work or touch memory unseen. Empty for an unreadable file."""
    imports: Iterable[str] = ()
    # What a vendor's library calls is the inside of a call that is itself hooked or listed.
    if not is_vendor_library(path):
        with suppress(Exception), open_elf(path) as elf:
            imports, _ = imports_and_exports(elf)
    return unmodelled(imports)


def has_managed_variables(path: str) -> bool:
    """A shared runtime registers them. With a static one, nvcc's section for them is the sign."""
    if not is_vendor_library(path):
        with suppress(Exception), open_elf(path) as elf:
            sections = elf.get_section(elf.get_shstrndx()).data()
            _, symbols = symbol_table(elf, "SHT_DYNSYM")
            return b"__nv_managed_data__\0" in sections or b"RegisterManagedVar\0" in symbols
    return False


def unmodelled(names: Iterable[str]) -> list[str]:
    """Keeps the GPU functions that are neither hooked nor harmless."""
    functions = filter(is_gpu_name, names)
    return sorted({one for one in functions if one not in hooked() and not is_harmless(one)})


@cache
def hooked() -> frozenset[str]:
    with open_elf(native_library("recorder")) as elf:
        return imports_and_exports(elf)[1]
