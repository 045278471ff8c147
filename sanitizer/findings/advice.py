"""Says what a finding means and how to fix it."""

import re

from ...tracer.trace.events import Mode, Operation
from ..core.conflict import Conflict
from ..core.ranges.overlaps import Kind
from .call_paths import BLOCKING
from .callers import caller_where_they_part, common_function, is_ggml
from .grouping import GroupedFinding
from .purpose import purpose_of
from .pytorch import is_from_pytorch, pytorch_advice

_USED_AFTER_FREE = "used {what} that {earlier} could have freed already"
_DEEDS = {
    Kind.WRITE_AFTER_READ: "overwrote {what} while {earlier} could still be reading them",
    Kind.READ_AFTER_WRITE: "read {what} while {earlier} could still be writing them",
    Kind.WRITE_AFTER_WRITE: "overwrote {what} while {earlier} could still be writing them",
    Kind.USE_AFTER_FREE: "freed {what} while {earlier} could still be using them",
}


def actors(finding: GroupedFinding) -> tuple[str, str]:
    """The earlier and the later one. Each context has a queue of its own on a device."""
    earlier, later = finding.example.earlier, finding.example.later
    if later.queue is None:
        return earlier.actor, "the host"
    same_name = later.actor == earlier.actor
    return earlier.actor, f"another queue of {later.actor}" if same_name else later.actor


def uses_gone_memory(finding: GroupedFinding) -> bool:
    """Whether the memory had gone before the graph was launched, so that no order can help."""
    return finding.example.later.event.operation is Operation.MEMORY_GONE


def summary(finding: GroupedFinding) -> str:
    earlier, later = actors(finding)
    if uses_gone_memory(finding):
        return f"A captured graph was launched on {earlier} after memory that it uses had gone."
    if finding.example.freed:
        return (
            f"The allocator gave a freed tensor's memory to another, which {later} used while "
            f"{earlier} could still be using the first."
        )
    was_freed = finding.overlaps[0].earlier.mode is Mode.FREE
    deed = (_USED_AFTER_FREE if was_freed else _DEEDS[finding.kind]).format(
        what=_victim(finding), earlier=earlier
    )
    subject = later[0].upper() + later[1:] if later.startswith(("the ", "another ")) else later
    return f"{subject} {deed}."


def advice(finding: GroupedFinding) -> str:
    earlier, later = actors(finding)
    example = finding.example
    if uses_gone_memory(finding):
        return (
            "keep the memory alive for as long as the graph can be launched, or capture the graph "
            "again and update its executable"
        )
    if is_from_pytorch(example):
        return pytorch_advice(example)
    synchronize, record, wait_for_event = _remedies(example)
    if example.later.queue is not None and example.later.event.operation not in BLOCKING:
        # A brief stack leaves out ggml's frames, so it would not show this one.
        shared = common_function(example.earlier.stack, example.later.stack)
        is_hidden = shared and is_ggml(shared) and not _is_inside_graph(example)
        place = f"; both come from {shared.label}" if shared and is_hidden else ""
        return (
            f"record an event on {earlier} after the first operation, and make {later} wait for "
            f"it before the second ({record}, {wait_for_event}){place}"
        )
    stack = finding.writers.shared_part(example.later.stack)
    caller = caller_where_they_part(example.earlier.stack, stack)
    deed = finding.overlaps[0].later.mode
    place = f"the {deed} in {caller}" if caller else f"the host's {deed}"
    wait = f"wait for {earlier} ({synchronize}) before {place}"
    if _overwrites_inputs(finding):
        return f"{wait}, or give each graph in flight its own input buffer"
    return wait


def _remedies(conflict: Conflict) -> tuple[str, ...]:
    """The functions to use, of the layer that the program itself calls."""
    call = conflict.earlier.event.call
    if call is None or (
        any(map(is_ggml, conflict.earlier.stack)) and not _is_inside_graph(conflict)
    ):
        return "ggml_backend_synchronize", "ggml_backend_event_record", "ggml_backend_event_wait"
    prefix = "cu" if re.match("cu[A-Z]", call.name) else call.layer
    return tuple(prefix + name for name in ("StreamSynchronize", "EventRecord", "StreamWaitEvent"))


def _is_inside_graph(conflict: Conflict) -> bool:
    return conflict.earlier.event.operation is Operation.GRAPH_STEP


def _overwrites_inputs(finding: GroupedFinding) -> bool:
    return (
        finding.kind is Kind.WRITE_AFTER_READ
        and finding.example.earlier.event.operation is Operation.GRAPH_LAUNCH
        and finding.overlaps[0].earlier.buffer.usage == "compute"
    )


def _victim(finding: GroupedFinding) -> str:
    if purpose_of(finding).is_all_reduce:
        return "the partial sums of an all-reduce"
    return "graph inputs" if _overwrites_inputs(finding) else "bytes"
