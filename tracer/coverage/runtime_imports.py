"""Finds the GPU functions that a file imports and the recorder does not model."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from ..harmless_calls import is_harmless
from ..libraries import native_library
from ..symbols.elf import imports_and_exports, open_elf

_GPU_FUNCTION = re.compile(
    r"""
      (__)?(cuda|cu|hip)[A-Z]
    | (cu|hip)(blas|dnn|fft|rand|solver|sparse)[A-Z]
    | (nccl|miopen)[A-Z]
    | (roc(blas|fft|rand|solver|sparse)|hsa)_
    | _Z\d+hip(Ext|Hcc)ModuleLaunchKernel  # HIP exports these two with C++ linkage.
    """,
    re.VERBOSE,
)
# What these call is the inside of a call that is itself hooked or listed. Wheels that bundle
# them put a hash after the name.
_VENDOR_LIBRARY = re.compile(
    r"""lib(
      cuda | cudart | cupti | nvrtc | nvJitLink | nvblas | nvidia | [nr]ccl
    | (cu|hip|roc)(blas|dnn|fft|rand|solver|sparse)\w*
    | amdhip64 | amd_comgr | hiprtc | hsa | hsakmt | MIOpen | rocprofiler\w* | roctracer\w*
    | hazard_\w+
    )[.-]""",
    re.VERBOSE,
)


def unmodelled_imports(path: str) -> list[str]:
    """The imports that could order work or touch memory unseen. Empty for an unreadable file."""
    imports: Iterable[str] = ()
    if not is_vendor_library(path):
        with suppress(Exception), open_elf(path) as elf:
            imports, _ = imports_and_exports(elf)
    return unmodelled(imports)


def unmodelled(names: Iterable[str]) -> list[str]:
    """Keeps the GPU functions that are neither hooked nor harmless."""
    functions = filter(_GPU_FUNCTION.match, names)
    return sorted({one for one in functions if one not in hooked() and not is_harmless(one)})


def is_vendor_library(path: str) -> bool:
    """Whether the file belongs to CUDA, to ROCm or to hazard-trace, and not to the program."""
    return bool(_VENDOR_LIBRARY.match(os.path.basename(path)))


@cache
def hooked() -> frozenset[str]:
    with open_elf(native_library("recorder")) as elf:
        return imports_and_exports(elf)[1]
