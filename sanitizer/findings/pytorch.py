"""Advice in PyTorch's terms."""

from ...tracer.trace.events import Memory, Mode, Operation, QueueKind
from ..core.conflict import Conflict, ConflictSide
from .callers import brief_name, is_ggml, is_pytorch, own_frames


def is_from_pytorch(conflict: Conflict) -> bool:
    frames = conflict.earlier.stack + conflict.later.stack
    return any(map(is_pytorch, frames)) and not any(map(is_ggml, conflict.earlier.stack))


def pytorch_advice(conflict: Conflict) -> str:
    earlier, later = conflict.earlier, conflict.later
    overlap = conflict.overlaps[0]
    first, second = _stream(earlier), _stream(later)
    freed = f"it is freed{_place(conflict.freed)}" if conflict.freed else ""
    if freed and overlap.earlier.buffer.memory is Memory.PINNED:
        return (
            f"keep the pinned tensor alive until {first} is done with it: the allocator waits only "
            "for the copies that it knows of, which are those of copy_() and to() on that tensor"
        )
    if later.queue is None:
        deed = "read" if overlap.later.mode is Mode.READ else "write"
        deed = "free" if overlap.later.mode is Mode.FREE else deed
        return (
            f"wait for {first} before the host's {deed}{_place(later)}: call stream.synchronize(), "
            "or event.synchronize() on an event from stream.record_event()"
            + (", or copy without non_blocking=True" if _is_copy(earlier) else "")
        )
    if freed:
        return (
            f"call tensor.record_stream(stream) with {first} before {freed}, or keep it alive "
            f"until {second} has waited for that stream (wait_stream)"
        )
    if _is_collective(earlier):
        return (
            f"wait for the collective before the second operation{_place(later)}: call work.wait() "
            "on that stream if it has async_op=True, or else stream.wait_stream(other)"
        )
    return (
        f"make {second} wait for {first} before the second operation{_place(later)}: "
        "stream.wait_stream(other), or stream.wait_event(other.record_event())"
    )


def _is_copy(side: ConflictSide) -> bool:
    return side.event.operation is Operation.MEMCPY_ASYNC


def _is_collective(side: ConflictSide) -> bool:
    return side.event.call is not None and side.event.call.name.startswith("nccl")


def _stream(side: ConflictSide) -> str:
    is_default = side.queue is not None and side.queue.kind is QueueKind.LEGACY
    return f"the default stream ({side.actor})" if is_default else side.actor


def _place(side: ConflictSide) -> str:
    frames = own_frames(side.stack)
    return f" in {brief_name(frames[0])}" if frames else ""
