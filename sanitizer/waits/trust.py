"""What the audit may rely on: which calls are waits, which order is promised, what is watched."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ...tracer.trace.events import (
    Buffer,
    Call,
    Event,
    Footprint,
    Memory,
    Operation,
    Queue,
    QueueKind,
    Stack,
)
from ..findings.callers import is_ggml
from ..rules.cuda_hip_table import RULES
from ..rules.ggml_table import rules_of
from .sites import WaitCall

_KERNEL_LAUNCH = Operation.KERNEL_LAUNCH
_PROMISED_BY_GGML = ("copy between queues", "all-reduce")


class WaitKind(Enum):
    EXPLICIT = auto()
    """The call does nothing but wait."""
    QUERY = auto()
    """It found the work done, which in another run it may not."""
    TIMING = auto()
    """It fails unless the work is done."""
    CALLBACK = auto()
    """The start of a host callback, which comes early or late by chance."""
    IMPLIED = auto()
    """Part of another call, such as a device's reset or a graph's launch."""


@lru_cache(maxsize=256)
def kind_of_wait(operation: Operation, call: Call | None) -> WaitKind:
    if call is None:
        return WaitKind.EXPLICIT
    if operation is Operation.EVENT_WAIT:
        return WaitKind.EXPLICIT if call.operation is operation else WaitKind.IMPLIED
    if "synchronize" in call.name.lower():
        return WaitKind.EXPLICIT
    if "Query" in call.name:
        return WaitKind.QUERY
    if "ElapsedTime" in call.name:
        return WaitKind.TIMING
    return WaitKind.CALLBACK if operation is Operation.EVENT_SYNCHRONIZE else WaitKind.IMPLIED


@lru_cache(maxsize=256)
def unpromised_order(rule: str, queue: Queue) -> str:
    """Describes an order that a call has without asking for it. Empty if that is documented."""
    if rule in _PROMISED_BY_GGML:
        return ""
    if queue.kind is QueueKind.BACKEND or rule not in RULES:
        return f"what {queue.backend} does without promising it ({rule})"
    behaviour = RULES[rule].of(queue.backend)
    return "" if behaviour.documented else f"what no vendor promises ({behaviour.text})"


class Exposure(NamedTuple):
    """How the host could depend on queued work without making a recorded call."""

    doubt: str
    can_be_watched: bool = False


_PINNED = Exposure(
    "It waits for work on host memory, and what the host does to that memory afterwards was not "
    "watched",
    can_be_watched=True,
)
_UNGUARDED = Exposure(
    "It waits for work on host memory that is never fully watched, such as pageable memory"
)
_STAGED = Exposure(
    "It waits for an upload whose source has in practice been read by then, which is not promised"
)
_REGISTERED = Exposure("It waits for work on registered memory, which another process may share")
_MAPPED = Exposure("It waits for work on virtual memory, whose unmapping is not recorded")
_CALLBACK = Exposure("It waits for a host callback, whose own accesses are not recorded")
_UNNAMED = Exposure(
    "It waits for a kernel, which may use host memory that was not watched", can_be_watched=True
)
_STORED = Exposure("It waits for a kernel, which may reach pinned memory through a stored pointer")


def is_guessed(event: Event, footprint: Footprint) -> bool:
    """Whether it is a kernel whose accesses are known only from its arguments or its code."""
    is_stated = (one.exact and not one.is_from_kernel_code for one in footprint.outline)
    return event.operation is _KERNEL_LAUNCH and not any(is_stated)


def exposure_of_guess(
    footprint: Footprint, pinned: set[Buffer], watches_all: bool
) -> Exposure | None:
    """Beyond its arguments, a kernel can use any pinned buffer."""
    if pinned and not pinned <= {access.buffer for access in footprint.outline}:
        return _STORED
    return None if watches_all else _UNNAMED


def exposure_of(event: Event, footprint: Footprint) -> Exposure | None:
    """`footprint` is the part of the event's that its queue carries out."""
    return _exposure(event.operation, event.call, event.footprint or footprint, footprint)


@lru_cache(maxsize=256)
def _exposure(
    operation: Operation, call: Call | None, whole: Footprint, queued: Footprint
) -> Exposure | None:
    behaves_as = call and call.operation
    if operation is Operation.HOST_FUNCTION:
        return _CALLBACK
    if len(queued.accesses) < len(whole.accesses) and behaves_as is not Operation.MEMCPY:
        return _STAGED
    # The recorder takes a copy within the host for done when it returns.
    memories = {access.buffer.memory for access in queued.outline}
    if behaves_as is Operation.MEMCPY_ASYNC and memories == {Memory.PINNED}:
        return _UNGUARDED
    return _exposure_of_memory(queued)


def _exposure_of_memory(footprint: Footprint) -> Exposure | None:
    exposure = None
    for buffer in (access.buffer for access in footprint.outline):
        if buffer.memory is Memory.DEVICE:
            if buffer.name.endswith("MemMap"):
                return _MAPPED
        elif buffer.memory is Memory.HOST or buffer.usage == "weights":
            return _UNGUARDED
        elif "HostRegister" in buffer.name:
            return _REGISTERED
        else:
            exposure = _PINNED
    return exposure


def doubt_about_call(event: Event, call: WaitCall, stack: Stack) -> str:
    """Why no trace can show that this wait can go. Empty if one can."""
    if call.frame is None:
        return "It has no stack, so it cannot be told from other waits"
    if kind_of_wait(event.operation, event.call) is WaitKind.QUERY:
        return "It is a query: the program may act on its answer, and failed ones are not recorded"
    is_in_backend = re.match(r"libggml-(?!base\b)", call.frame.module)
    if event.call and (is_in_backend or (not call.is_for_ggml and any(map(is_ggml, stack)))):
        return "It is a step inside a backend's operation, whose other steps are not all recorded"
    return ""


def doubt_about_queue(queue: Queue) -> str:
    """The same, for any wait that involves the queue."""
    if queue.kind is not QueueKind.BACKEND:
        return ""
    rules = rules_of(queue)
    if not rules.verified:
        return f"The ordering rules of the {queue.backend or 'unnamed'} backend are not verified"
    if rules.remote:
        return f"{queue.name} is on another machine, whose accesses to host memory are not watched"
    if rules.copied_at_once:
        return f"It can decide whether {queue.name} queues a small copy or makes it at once"
    return ""


def may_be_made_at_once(event: Event) -> bool:
    """Whether it is a copy that the host or its queue makes, depending on the waits before it."""
    queue = event.queue if event.operation is Operation.TENSOR_COPY_ASYNC else None
    return queue is not None and rules_of(queue).copied_at_once > 0
