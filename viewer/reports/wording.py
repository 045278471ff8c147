"""The phrases that all report formats share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from posixpath import basename

from ...sanitizer.analysis.result import Analysis
from ...sanitizer.core.conflict import ConflictSide
from ...sanitizer.core.ranges.strides import has_gaps
from ...sanitizer.findings.advice import actors, uses_gone_memory
from ...sanitizer.findings.callers import backend_frames, brief_name, call_site, own_frames
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.findings.purpose import purpose_of
from ...sanitizer.gate.verdict import Gate, Result, Verdict
from ...tracer.launch.simulation import ASSUMPTIONS
from ...tracer.trace.events import Access, Buffer, Event, Frame, Operation, Queue, Simulation, Stack
from ..console.plain import counted
from .shared_bytes import shared_bytes

_OPERATIONS = {
    Operation.TENSOR_SET_ASYNC: "asynchronous upload",
    Operation.TENSOR_GET_ASYNC: "asynchronous download",
    Operation.TENSOR_COPY_ASYNC: "asynchronous copy",
    Operation.MEMCPY_ASYNC: "asynchronous memcpy",
    Operation.MEMCPY_BATCH_ASYNC: "batch of copies",
    Operation.MEMSET_ASYNC: "asynchronous memset",
    Operation.HOST_GRAPH: "CPU graph",
    Operation.HOST_STORE: "direct store",
    Operation.HOST_READ: "direct read",
    Operation.HOST_FREE: "memory free",
}
_BRIEF_FRAMES = 3
_ROLES = {
    ("SET_ROWS", 1): "row indices",
    ("GET_ROWS", 1): "row indices",
    ("ROPE", 1): "positions",
    ("SOFT_MAX", 1): "mask",
    ("FLASH_ATTN_EXT", 3): "mask",
}


def name_operation(operation: Operation) -> str:
    return _OPERATIONS.get(operation, operation.replace("_", " "))


def describe_operation(side: ConflictSide, with_actor: bool = True) -> str:
    event = side.event
    if event.operation is Operation.HOST_STORE and event.related:
        return f"direct host store, after #{event.related} and noticed at #{event.id}"
    if event.operation is Operation.MEMORY_GONE:
        return f"gone before the launch, and noticed at #{event.id}"
    actor = side.actor if side.queue else "the host"
    return f"{describe_call(event)} on {actor}" if with_actor else describe_call(event)


def describe_call(event: Event) -> str:
    call = event.call
    if call and "::" in call.name:  # An operator.
        return f"{call.name} #{event.id}"
    return f"{name_operation(event.operation)} #{event.id}{f' ({call.name})' if call else ''}"


def describe_callers(stack: Stack) -> str:
    """The program's nearest frames. Under Python, first the library that the call came through."""
    own = own_frames(stack)
    through = [frame for frame in call_site(stack)[:1] if own[0].is_python and frame != own[0]]
    return " < ".join(map(brief_name, [*through, *own][:_BRIEF_FRAMES]))


def describe_callers_of(side: ConflictSide) -> str:
    if side.event.operation is Operation.GRAPH_STEP:
        return " < ".join(map(brief_name, backend_frames(side.stack)[:_BRIEF_FRAMES]))
    return describe_callers(side.stack)


def label_queues(analysis: Analysis, others: Iterable[Queue] = ()) -> dict[Queue, str]:
    """A distinct name for each queue, numbered where several have their device's name.

    Those that were given work are numbered first, so that all outputs agree on them.
    """
    busy = analysis.coverage.queues
    queues = sorted({*busy, *others}, key=lambda queue: (queue not in busy, queue.id))
    totals = Counter(queue.name for queue in queues)
    seen: Counter[str] = Counter()
    labels = {}
    for queue in queues:
        seen[queue.name] += 1
        labels[queue] = queue.name + f"/{seen[queue.name]}" * (totals[queue.name] > 1)
    return labels


def abridge(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def describe_tensors(finding: GroupedFinding, most: int) -> str:
    return abridge([describe_tensor(access) for access in finding.tensors.values()], most)


def describe_writers(finding: GroupedFinding, most: int) -> list[str]:
    """A line for each function that stores, with its tensors. Empty unless there are several."""
    writers, lines = finding.writers.listed(), []
    for writer in writers if len(writers) > 1 else ():
        tensors = abridge([describe_tensor(one) for one in writer.tensors.values()], most)
        lines.append(": ".join(filter(None, (writer.function or "no stack recorded", tensors))))
    return lines


def describe_purpose(finding: GroupedFinding) -> str:
    """What the bytes are for, if no tensor names them. Empty if that is not known."""
    source, use, result = purpose_of(finding)
    parts = []
    if use:
        target = f", which updates {result.tensor} in place" if result and result.tensor else ""
        parts.append(f"the read is {_describe_use(use)}{target}")
    if source:
        sender = source.buffer.device or source.buffer.name
        parts.append(f"the write copies {source.tensor} from {sender}")
    return f"an unnamed tensor: {'; '.join(parts)}" if parts else ""


def describe_buffer(buffer: Buffer) -> str:
    if buffer.size is None:
        return buffer.name
    usage = "" if buffer.usage == "any" else f" {buffer.usage}"
    return f"{buffer.name}{usage} buffer ({buffer.memory})"


def describe_range(buffer: Buffer, start: int, end: int) -> str:
    if buffer.size is None:
        return f"{buffer.name}, {counted(end - start, 'byte')} at {start:#x}"
    return f"{describe_buffer(buffer)}, bytes {start:,}-{end:,}"


def describe_access(access: Access) -> str:
    where = describe_range(access.buffer, access.offset, access.end)
    if access.row_list:
        return f"{where}, in the rows that its indices pick"
    gaps = f", {access.width:,} of every {access.stride:,}" if has_gaps(access) else ""
    return where + gaps + ("" if access.exact else " at most")


def describe_undocumented(finding: GroupedFinding) -> str:
    """The undocumented behaviour that the finding rests on. Empty if there is none."""
    behaviour = "; ".join(finding.example.undocumented)
    return behaviour and f"rests on behaviour that no vendor promises: {behaviour}"


def describe_standing(finding: GroupedFinding, gate: Gate) -> str:
    """How the gate treats the finding. Empty if it simply fails."""
    if gate.is_known(finding):
        return "in the baseline"
    if not gate.fails(finding):
        return "does not fail the gate"
    return "new" if gate.baseline else ""


def describe_tensor(access: Access) -> str:
    """The tensor's name, with its first use if ggml made the name up."""
    is_made_up = any(prefix in access.tensor for prefix in ("leaf_", "node_"))
    if not (is_made_up and access.consumer) or access.is_from_kernel_code:
        return access.tensor
    return f"{access.tensor} ({_describe_use(access)})"


def _describe_use(access: Access) -> str:
    role = _ROLES.get((access.consumer, access.operand or 0), f"operand {access.operand}")
    return f"{role} of {access.consumer}"


def describe_memory(finding: GroupedFinding) -> str:
    shared = shared_bytes(finding)
    ranges = shared.ranges
    where = describe_range(shared.overlaps[0].earlier.buffer, ranges[0][0], ranges[-1][1])
    if not shared.is_counted:
        return f"{where}, only some rows of them"
    if shared.is_strided and len(ranges) > 1:
        return f"{where}, {shared.size:,} of them in {len(ranges):,} pieces"
    return where


def describe_order(finding: GroupedFinding) -> str:
    earlier, later = actors(finding)
    newest = finding.example.newest_ordered
    if uses_gone_memory(finding):
        return "the graph keeps the addresses that were captured, and the memory did not outlive it"
    if not newest:
        return f"{later} had not waited for any work of {earlier}"
    return f"{later} had waited for the work of {earlier} only up to #{newest}"


def describe_names(finding: GroupedFinding) -> str:
    shared = f", shared with {counted(finding.namesakes, 'other finding')}"
    own = finding.id + shared * bool(finding.namesakes)
    native = f"; native id {finding.native_id}" * (finding.native_id != finding.id)
    return f"{own}{native}; fingerprint {finding.fingerprint}"


def describe_difference(finding: GroupedFinding) -> str:
    """The calls that tell the finding from others with its id. Empty if there are none."""
    sides = finding.example.earlier, finding.example.later
    return "; ".join(
        f"its {name_operation(side.event.operation)} is from {_describe_call_site(frame)}"
        for side, frame in zip(sides, finding.difference, strict=True)
        if frame
    )


def _describe_call_site(frame: Frame) -> str:
    """A frame with its address: a line can hold several calls, and many frames have no line."""
    line = f"{basename(frame.file)}:{frame.line}" if frame.file and frame.line else ""
    address = f"{frame.module}+{frame.offset:#x}" if frame.function and not frame.is_python else ""
    place = ", ".join(filter(None, (line, address)))
    return f"{frame.label} ({place})" if place else frame.label


def describe_frame(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.line else frame.file
    return f"{frame.label} ({place})" if frame.file else frame.label


def describe_simulation(simulation: Simulation) -> str:
    seed = f", seed {simulation.seed}" if simulation.schedule == "random" else ""
    gpus = counted(simulation.devices, f"{simulation.device} GPU")
    return f"{gpus}, {simulation.schedule} schedule{seed}"


def assumptions(simulation: Simulation) -> str:
    return ASSUMPTIONS.get(simulation.device, "is not known to this release")


def describe_verdict(result: Result) -> str:
    """The words beside the verdict. They count what was accepted, so that it is not forgotten."""
    if not result.accepted:
        return _describe_outcome(result)
    accepted = f"{counted(result.accepted, 'finding')} accepted by suppressions"
    if result.verdict is Verdict.CLEAN and not result.findings:
        return f"{accepted}, and no other"
    return f"{_describe_outcome(result)}; {accepted}"


def _describe_outcome(result: Result) -> str:
    findings, failing = len(result.findings), len(result.failing)
    if result.verdict is Verdict.HAZARDS:
        of_all = "" if failing == findings else f" of {findings:,}"
        return (
            f"{counted(failing, 'finding')}{of_all} {'fails' if failing == 1 else 'fail'} the gate"
        )
    if result.analysis.running:
        return "nothing fails the gate so far"
    if result.verdict is Verdict.INCONCLUSIVE:
        runs = "these runs" if result.runs[1:] else "this run"
        return f"{runs} cannot show that the program is clean"
    return (
        f"{counted(findings, 'finding')}, none that fails the gate" if findings else "no findings"
    )
