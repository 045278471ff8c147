"""Finds the call site of a wait: the one call that a programmer would delete.

Its callers are no part of it. A line that is needless for one caller and needed for another must
stay, so it has to be one site.

A wait that is a function's last call may be compiled as a jump, which leaves no frame. Its site is
then the caller's line, unless the program is built with -fno-optimize-sibling-calls.
"""

import hashlib
import re
from collections.abc import Iterable
from posixpath import basename
from typing import NamedTuple

from ...tracer.trace.events import Frame, Stack
from ..findings.call_paths import place_of
from ..findings.callers import is_ggml, is_platform_code, own_frames
from ..findings.grouping import ID_LENGTH

_RUNTIME_WAIT = re.compile(r"(cu|cuda|hip)(Stream|Event|Device|Ctx)(Synchronize|WaitEvent)\w*$")
_NAMED_AS_A_WAIT = re.compile(r"(synchronize|event_wait|wait_event|wait_stream)$", re.IGNORECASE)


class WaitCall(NamedTuple):
    frame: Frame | None
    """None if the stack is not known."""
    wrappers: Stack
    """The frames inside it, which only pass the wait on."""

    @property
    def is_for_ggml(self) -> bool:
        """Whether it is one of ggml's waits, whichever runtime carries that out."""
        return any(map(is_ggml, self.wrappers))

    @property
    def id(self) -> str:
        """No run or folder changes it, and no edit of another function."""
        frame = self.frame
        script = basename(frame.file or "") if frame and frame.is_python else ""
        place = script + place_of(frame) if frame else ""
        return hashlib.sha256(f"wait\n{place}".encode()).hexdigest()[:ID_LENGTH]


def wait_id(stack: Iterable[Frame]) -> str:
    return find_call(stack).id


def find_call(stack: Iterable[Frame]) -> WaitCall:
    frames = tuple(stack)
    script = next(iter(own_frames([one for one in frames if one.is_python])), None)
    # A static runtime has frames of its own inside the function that was called.
    start = max((at for at, one in enumerate(frames) if _RUNTIME_WAIT.match(one.label)), default=-1)
    for depth, frame in enumerate(frames):
        if depth > start and (frame == script or not _is_wrapper(frame, script is not None)):
            return WaitCall(frame, frames[:depth])
    return WaitCall(None, ())


def _is_wrapper(frame: Frame, is_under_python: bool) -> bool:
    is_named_so = _NAMED_AS_A_WAIT.search(frame.label) is not None
    if is_ggml(frame):
        return is_named_so
    return is_under_python and (is_named_so or is_platform_code(frame) or not frame.function)
