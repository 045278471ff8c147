"""Picks the frames of a stack that say whose call it was."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile, takewhile
from posixpath import basename

from ...tracer.trace.events import Frame, Stack

# Which of these a compiler leaves as a frame of its own changes from build to build.
_INCIDENTAL_PREFIXES = ("std::", "void std::", "__gnu_cxx::")
# PyTorch calls through these only while its operators are being recorded.
_PYTORCH_OBSERVER = re.compile(r"(at::|::run)RecordFunction|DispatchKeySlowPath|CaptureKernelCall")
_SYSTEM_MODULES = ("libc.so", "libc-", "libpthread", "libstdc++", "libgomp", "libffi", "ld-")
_INTERPRETER_MODULES = ("libpython", "python3", "_ctypes.", "_cffi_backend.")
# For an interpreter that is linked into a program, and for what Cython generates.
_INTERPRETER_FUNCTION = re.compile(r"_?Py([A-Z][A-Za-z]*)?_\w+$|__[pP]yx_|ffi_")
_BACKEND_GRAPH = re.compile(r"ggml_backend_(?!sched_|meta_)\w+_graph_compute$")
# What a toolkit compiles into a program: a static runtime, its C++ overloads, and launch stubs.
_TOOLKIT_FUNCTION = re.compile(r"(?:^| )(?:cu|cuda|cublas|hip)[A-Z]|__device_stub_")
_LAUNCH_FUNCTION = re.compile(r"(?:^| )(?:__)?(?:cuda|hip)Launch\w*Kernel|__device_stub_")
_WRAPPER_PREFIX = "__wrapper__device_stub_"
_BARE_NAME = re.compile(r"(\w+)(?:<.*)?$")
_PACKAGE = re.compile(r".*/(?:site|dist)-packages/([^/]+)")
_STANDARD_LIBRARY = re.compile(r"<frozen |.*/lib(?:64)?/python3\.\d+t?/")


def is_ggml(frame: Frame) -> bool:
    is_named_so = frame.module.startswith("libggml") or frame.label.startswith("ggml_")
    return is_named_so and not frame.is_python


def is_pytorch(frame: Frame) -> bool:
    return frame.module.startswith(("libtorch", "libc10")) or _package(frame) in ("torch", "triton")


def is_platform_code(frame: Frame) -> bool:
    """Whether it is the system's, Python's own, or there only because operators are recorded."""
    if frame.is_python:
        return not _package(frame) and bool(_STANDARD_LIBRARY.match(frame.file or ""))
    is_in_module = frame.module.startswith(_SYSTEM_MODULES + _INTERPRETER_MODULES)
    label = frame.label
    return is_in_module or bool(
        _INTERPRETER_FUNCTION.match(label) or _PYTORCH_OBSERVER.search(label)
    )


def is_program_code(frame: Frame) -> bool:
    is_incidental = not frame.is_python and frame.label.startswith(_INCIDENTAL_PREFIXES)
    return not (is_ggml(frame) or is_platform_code(frame) or is_incidental)


def is_generated(path: Sequence[Frame]) -> bool:
    """Whether the last of these frames, innermost first, is a GPU toolkit's."""
    frame = path[-1]
    return not frame.is_python and (
        _calls_stub(path) or bool(_TOOLKIT_FUNCTION.search(frame.label))
    )


def _calls_stub(path: Sequence[Frame]) -> bool:
    """nvcc calls a stub from a function with the kernel's name, which the stub's holds mangled."""
    name = _BARE_NAME.search(path[-1].label)
    stub = path[-2].label if len(path) > 1 and "__device_stub_" in path[-2].label else ""
    return name is not None and f"{len(name[1])}{name[1]}" in stub


def _calls_wrapper(path: Sequence[Frame]) -> bool:
    """For a template there is one more function between those two, which is named after it."""
    callee = path[-2].label if len(path) > 1 else ""
    return _WRAPPER_PREFIX in callee and callee.replace(_WRAPPER_PREFIX, "") == path[-1].label


def _outside_launch_stubs(frames: list[Frame]) -> list[Frame]:
    """From the function that launches a kernel outwards. All of them if that has no frame."""
    for depth, frame in enumerate(frames):
        path = frames[: depth + 1]
        if not (_LAUNCH_FUNCTION.search(frame.label) or _calls_stub(path) or _calls_wrapper(path)):
            return frames[depth:]
    return frames


def outside_backend(stack: Iterable[Frame]) -> list[Frame]:
    """Without the frames in which a statically linked backend runs a graph."""
    frames = list(stack)
    for depth, frame in enumerate(frames):
        if _BACKEND_GRAPH.match(frame.label) and not frame.module.startswith("libggml"):
            return frames[depth + 1 :]
    return frames


def outside_pytorch(stack: Stack) -> Stack:
    """From the line of Python that called PyTorch outwards. All the frames if there is none."""
    return tuple(dropwhile(lambda frame: is_pytorch(frame) or not frame.is_python, stack)) or stack


def native_part(stack: Iterable[Frame]) -> Stack:
    """The frames inside the innermost call from Python. All of them if there is none."""
    return tuple(takewhile(lambda frame: not frame.is_python, stack))


def own_frames(stack: Iterable[Frame]) -> list[Frame]:
    """The program's. Under Python, those of its scripts, or else of its installed packages."""
    frames = _outside_launch_stubs(list(filter(is_program_code, outside_backend(stack))))
    python = [frame for frame in frames if frame.is_python]
    return [frame for frame in python if not _package(frame)] or python or frames


def backend_frames(stack: Iterable[Frame]) -> list[Frame]:
    """For a step inside a ggml graph, whose place in the backend says more than its callers do."""
    return _outside_launch_stubs([frame for frame in stack if not is_platform_code(frame)])


def call_site(stack: Iterable[Frame]) -> Stack:
    """The nearest exported function outside ggml, the interpreter and the system's libraries.

    Under Python that is the same for a whole script, if there is one at all. So the nearest frame
    of each installed package follows, up to the nearest that is in none.
    """
    frames = _exported_frames(stack)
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


def caller_where_they_part(earlier: Stack, later: Stack) -> str:
    """Names the later call site, going no further out into Python than the stacks differ."""
    first, second = ([frame for frame in one if frame.is_python] for one in (earlier, later))
    if not second:
        return caller_of(later)
    entries = [_exported_frames(native_part(one))[-1:] for one in (earlier, later)]
    if first == second and all(entries) and entries[0][0].label == entries[1][0].label:
        return caller_of(native_part(later))
    shared = min(_outer_in_common(first, second), len(second) - 1)
    outermost = [depth for depth, frame in enumerate(later) if frame.is_python][-1 - shared]
    return caller_of(later[: outermost + 1]) or caller_of(later)


def common_function(earlier: Stack, later: Stack) -> Frame | None:
    """The innermost function that both calls are made from, with the same callers."""
    shared = _outer_in_common(*([frame.label for frame in one] for one in (earlier, later)))
    return later[-shared] if shared else None


def brief_name(frame: Frame) -> str:
    if frame.is_python and frame.file and frame.line:
        return f"{frame.label} ({basename(frame.file)}:{frame.line})"
    return frame.label


def _exported_frames(stack: Iterable[Frame]) -> list[Frame]:
    return [frame for frame in outside_backend(stack) if frame.exported and is_program_code(frame)]


def _outer_in_common(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _package(frame: Frame) -> str:
    found = _PACKAGE.match(frame.file or "")
    return found[1] if found else ""


def _frame_key(frame: Frame) -> str:
    if not frame.is_python:
        return frame.label
    # Python 3.10 does not know a function's class.
    return f"{basename(frame.file or '')}:{frame.label.rpartition('.')[2]}+{frame.offset}"
