"""The phrases that all report formats share."""

from ...sanitizer.advice import actors
from ...sanitizer.analysis import Side
from ...sanitizer.findings import Finding
from ...sanitizer.gate import Result, Verdict
from ...tracer.events import Access, Frame, Operation, Simulation
from ...tracer.simulation import ASSUMPTIONS
from ..plain import counted

_OPERATIONS = {
    Operation.BUFFER_FREE: "buffer free",
    Operation.BUFFER_CLEAR: "buffer clear",
    Operation.TENSOR_SET: "tensor set",
    Operation.TENSOR_GET: "tensor get",
    Operation.TENSOR_MEMSET: "tensor memset",
    Operation.TENSOR_COPY: "tensor copy",
    Operation.TENSOR_SET_ASYNC: "asynchronous upload",
    Operation.TENSOR_GET_ASYNC: "asynchronous download",
    Operation.TENSOR_COPY_ASYNC: "asynchronous copy",
    Operation.GRAPH_LAUNCH: "graph launch",
    Operation.HOST_GRAPH: "CPU graph",
}
_ROLES = {
    ("SET_ROWS", 1): "row indices",
    ("GET_ROWS", 1): "row indices",
    ("ROPE", 1): "positions",
    ("SOFT_MAX", 1): "mask",
    ("FLASH_ATTN_EXT", 3): "mask",
}


def describe_operation(side: Side) -> str:
    event = side.event
    if event.operation is Operation.HOST_STORE:
        return f"direct host store, after #{event.related} and noticed at #{event.id}"
    name = _OPERATIONS.get(event.operation, str(event.operation))
    return f"{name} #{event.id} on {side.actor if side.queue else 'the host'}"


def describe_tensor(access: Access) -> str:
    """A name that ggml made up says nothing, so it gets the tensor's first use."""
    is_made_up = any(prefix in access.tensor for prefix in ("leaf_", "node_"))
    if not (is_made_up and access.consumer):
        return access.tensor
    role = _ROLES.get((access.consumer, access.operand or 0), f"operand {access.operand}")
    return f"{access.tensor} ({role} of {access.consumer})"


def describe_memory(finding: Finding) -> str:
    buffer = finding.overlaps[0].earlier.buffer
    overlaps = [one for one in finding.overlaps if one.earlier.buffer is buffer]
    start, end = min(one.start for one in overlaps), max(one.end for one in overlaps)
    if buffer.size is None:
        return f"{buffer.name}, {counted(end - start, 'byte')} at {start:#x}"
    usage = "" if buffer.usage == "any" else f" {buffer.usage}"
    return f"{buffer.name}{usage} buffer ({buffer.memory}), bytes {start:,}-{end:,}"


def describe_order(finding: Finding) -> str:
    earlier, later = actors(finding)
    newest = finding.example.newest_ordered
    if not newest:
        return f"{later} had not waited for any work of {earlier}"
    return f"{later} had waited for the work of {earlier} only up to #{newest}"


def describe_frame(frame: Frame) -> str:
    return f"{frame.label} ({frame.file}:{frame.line})" if frame.file else frame.label


def describe_simulation(simulation: Simulation) -> str:
    seed = f", seed {simulation.seed}" if simulation.schedule == "random" else ""
    gpus = counted(simulation.devices, f"{simulation.device} GPU")
    return f"{gpus}, {simulation.schedule} schedule{seed}"


def assumptions(simulation: Simulation) -> str:
    return ASSUMPTIONS.get(simulation.device, "is not known to this release")


def describe_verdict(result: Result) -> str:
    findings, failing = len(result.findings), len(result.failing)
    if result.verdict is Verdict.HAZARDS:
        of_all = "" if failing == findings else f" of {findings:,}"
        return (
            f"{counted(failing, 'finding')}{of_all} {'fails' if failing == 1 else 'fail'} the gate"
        )
    if result.verdict is Verdict.INCONCLUSIVE:
        return "this run cannot show that the program is clean"
    return (
        f"{counted(findings, 'finding')}, none that fails the gate" if findings else "no findings"
    )
