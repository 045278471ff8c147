"""Explains, from its file, why a program may show the recorder nothing."""

import os
import stat
from contextlib import suppress

from elftools.common.exceptions import ELFError

from ..privacy import scrub
from ..symbols.elf import has_interpreter, open_elf

_NO_CALL = (
    "made no call into ggml, CUDA or HIP; "
    "a static cudart is seen only on a real driver, and otherwise needs -cudart shared"
)


def explain_silence(program: str) -> str:
    return f"{scrub(os.path.basename(program))} {preload_obstacle(program) or _NO_CALL}"


def preload_obstacle(program: str) -> str | None:
    """What keeps the recorder out of the program, as a sentence without its subject."""
    with suppress(OSError, ELFError), open_elf(program) as elf:
        if not has_interpreter(elf):
            return (
                "is statically linked, so the recorder cannot be preloaded; link it without -static"
            )
    if os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID):
        return "is set-user-ID or set-group-ID, so the loader ignores the recorder"
    return None
