"""Picks the frames of a stack that say whose call it was."""

import re
from collections.abc import Iterable
from posixpath import basename

from ...tracer.trace.events import Frame, Stack

# Which of these a compiler leaves as a frame of its own changes from build to build.
_INCIDENTAL_PREFIXES = ("std::", "void std::", "__gnu_cxx::")
_SYSTEM_MODULES = ("libc.so", "libc-", "libpthread", "libstdc++", "libgomp", "libffi", "ld-")
_INTERPRETER_MODULES = ("libpython", "python3", "_ctypes.", "_cffi_backend.")
# For an interpreter that is linked into a program, and for what Cython generates.
_INTERPRETER_FUNCTION = re.compile(r"_?Py([A-Z][A-Za-z]*)?_\w+$|__[pP]yx_|ffi_")
_PACKAGE = re.compile(r".*/(?:site|dist)-packages/([^/]+)")
_STANDARD_LIBRARY = re.compile(r"<frozen |.*/lib(?:64)?/python3\.\d+t?/")


def is_ggml(frame: Frame) -> bool:
    is_named_so = frame.module.startswith("libggml") or frame.label.startswith("ggml_")
    return is_named_so and not frame.is_python


def is_platform_code(frame: Frame) -> bool:
    """Whether it belongs to the system's libraries, or to Python's interpreter or own library."""
    if frame.is_python:
        return not _package(frame) and bool(_STANDARD_LIBRARY.match(frame.file or ""))
    is_in_module = frame.module.startswith(_SYSTEM_MODULES + _INTERPRETER_MODULES)
    return is_in_module or bool(_INTERPRETER_FUNCTION.match(frame.label))


def is_program_code(frame: Frame) -> bool:
    is_incidental = not frame.is_python and frame.label.startswith(_INCIDENTAL_PREFIXES)
    return not (is_ggml(frame) or is_platform_code(frame) or is_incidental)


def own_frames(stack: Iterable[Frame]) -> list[Frame]:
    """The program's. Under Python, those of its scripts, or else of its installed packages."""
    frames = list(filter(is_program_code, stack))
    python = [frame for frame in frames if frame.is_python]
    return [frame for frame in python if not _package(frame)] or python or frames


def call_site(stack: Iterable[Frame]) -> Stack:
    """The nearest exported function outside ggml, the interpreter and the system's libraries.

    Under Python that is the same for a whole script, if there is one at all. So the nearest frame
    of each installed package follows, up to the nearest that is in none.
    """
    frames = [frame for frame in stack if frame.exported and is_program_code(frame)]
    by_package: dict[str, Frame] = {}
    for frame in frames:
        if frame.is_python and "" not in by_package:
            by_package.setdefault(_package(frame), frame)
    native = [frame for frame in frames[:1] if not frame.is_python]
    return (*native, *by_package.values())


def site_key(stack: Iterable[Frame]) -> str:
    """Names the call site, in a way that no run, folder or edit of another function changes."""
    return " < ".join(map(_frame_key, call_site(stack)))


def caller_of(stack: Iterable[Frame]) -> str:
    """Names the call site for a reader. Empty if it has no name."""
    site = call_site(stack)
    return brief_name(site[-1]) if site else ""


def brief_name(frame: Frame) -> str:
    if frame.is_python and frame.file and frame.line:
        return f"{frame.label} ({basename(frame.file)}:{frame.line})"
    return frame.label


def _package(frame: Frame) -> str:
    found = _PACKAGE.match(frame.file or "")
    return found[1] if found else ""


def _frame_key(frame: Frame) -> str:
    if not frame.is_python:
        return frame.label
    # Python 3.10 does not know a function's class.
    return f"{basename(frame.file or '')}:{frame.label.rpartition('.')[2]}+{frame.offset}"
