"""Explains, from its file, why a program may show the recorder nothing."""

import os
import stat

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..privacy import scrub

_REBUILD = "build it with -DBUILD_SHARED_LIBS=ON"


def explain_silence(program: str) -> str:
    name = scrub(os.path.basename(program))
    if _is_static(program):
        return f"{name} is statically linked, so the recorder cannot be preloaded; {_REBUILD}"
    if _gains_privileges(program):
        return f"{name} is set-user-ID or set-group-ID, so the loader ignores the recorder"
    return (
        f"{name} made no call into a shared ggml, CUDA or HIP library; "
        f"if it has ggml linked in statically, {_REBUILD}; "
        "a static cudart is seen only on a real driver, and otherwise needs -cudart shared"
    )


def _is_static(program: str) -> bool:
    try:
        with open(program, "rb") as file:
            return not any(ELFFile(file).iter_segments("PT_INTERP"))
    except (OSError, ELFError):
        return False


def _gains_privileges(program: str) -> bool:
    return bool(os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID))
