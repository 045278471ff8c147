"""An audit of waits, as labelled lines and in each format."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from posixpath import basename

import click

from ...sanitizer.findings.callers import brief_name, is_platform_code
from ...sanitizer.waits.result import Audit, AuditedWait, WaitStatus
from ..console.plain import counted
from . import facts, wording
from .facts import FRAME, Fact
from .markdown import code_span, fenced
from .text import FILE_WIDTH, detail_lines, fact_lines, labelled

SCHEMA = 1
COLOURS = {
    WaitStatus.IDLE: "green",
    WaitStatus.REMOVABLE: "green",
    WaitStatus.COVERED: "cyan",
    WaitStatus.UNPROVEN: "yellow",
    WaitStatus.NEEDED: "red",
}
_INDENT = 13
_BRIEF_CALLERS = 3
_OF_A_CONFLICT = ("tensors", "memory", "read", "write", "free", "", FRAME, "caveat")


def describe_site(wait: AuditedWait) -> str:
    """The call to delete, and where it is."""
    frame = wait.frame
    if frame is None:
        return wait.function
    if frame.file and frame.line:
        return f"{wait.function} in {frame.label} ({basename(frame.file)}:{frame.line})"
    address = f" ({frame.module}+{frame.offset:#x})" if frame.function else ""
    return f"{wait.function} in {frame.label}{address}"


def describe_rate(wait: AuditedWait, audit: Audit) -> str:
    """Its calls per graph launch. Empty if there was none, or if some calls were dropped."""
    analysis = audit.result.analysis
    launches = 0 if analysis.trimmed else analysis.coverage.graph_launches
    return f"{wait.count / launches:,.2f}" if launches else ""


def describe_time(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def describe_cost(wait: AuditedWait, audit: Audit) -> str:
    rate = describe_rate(wait, audit)
    calls = counted(wait.count, "call") + (rate and f", {rate} per graph launch")
    return f"{calls}, {describe_time(wait.seconds)} on the host"


def describe_outcome(audit: Audit) -> str:
    offered = [wait for wait in audit.waits if wait.can_go]
    statuses = Counter(wait.status for wait in audit.waits)
    sites = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    if not offered:
        return f"no wait is shown to be needless ({sites or 'the program made none'})"
    calls, total = (sum(wait.count for wait in some) for some in (offered, audit.waits))
    return (
        f"{len(offered):,} of {counted(len(audit.waits), 'call site')} can go together, with "
        f"{calls:,} of {counted(total, 'call')} ({sites})"
    )


def wait_facts(wait: AuditedWait, full: bool = False) -> Iterator[Fact]:
    """With `full` the stacks are whole, in lines that are labelled FRAME."""
    yield "call", describe_site(wait)
    if full:
        yield from ((FRAME, wording.describe_frame(frame)) for frame in wait.stack)
    elif callers := _describe_callers(wait):
        yield "first from", callers
    yield "safe" if wait.can_go else "why", wait.reason
    if wait.prevents:
        about = facts.finding_facts(wait.prevents, full)
        yield from (fact for fact in about if fact[0] in _OF_A_CONFLICT)


def audit_facts(audit: Audit) -> Iterator[Fact]:
    """The run, and how far the audit holds."""
    yield from (fact for fact in facts.recording_facts(audit.result) if fact[0] != "Blind")
    yield from (("Doubt", doubt) for doubt in audit.result.doubts)
    simulation = audit.result.analysis.run.simulation
    device = f"the simulated {simulation.device} GPU" if simulation else "this machine's GPUs"
    scope = (
        f"This holds for the paths that {counted(audit.runs, 'run')} took on {device}. Another "
        "workload or device can need a wait that is needless here, and so can a timer or an error "
        "check."
    )
    yield "Scope", scope + " The times are not a GPU's." * bool(simulation)
    if audit.has_conflicts:
        yield "Races", "the program has conflicts even with all its waits; `check` lists them"
    if audit.runs == 1 and any(wait.needs_a_run for wait in audit.waits):
        yield "Hint", "`hazard-trace waits -- PROGRAM` also watches what the host does after a wait"


def wait_lines(wait: AuditedWait, audit: Audit, full: bool = False) -> Iterator[str]:
    status = click.style(wait.status, fg=COLOURS[wait.status], bold=True)
    yield f"{status}  {click.style(wait.id, bold=True)}  {describe_cost(wait, audit)}"
    yield from detail_lines(wait_facts(wait, full), _INDENT)


def render_text(audit: Audit) -> str:
    lines = [line for wait in audit.waits for line in (*wait_lines(wait, audit), "")]
    outcome = labelled("Waits:", describe_outcome(audit), len("Waits: "))
    return "\n".join([*lines, *fact_lines(audit_facts(audit)), "", outcome])


def render_markdown(audit: Audit) -> str:
    blocks = [f"## hazard-trace waits: {describe_outcome(audit)}"]
    for status, waits in groupby(audit.waits, lambda wait: wait.status):
        items = (
            f"- `{wait.id}` {code_span(describe_site(wait))}: {describe_cost(wait, audit)}. "
            + code_span(wait.reason)
            for wait in waits
        )
        blocks += [f"### {status.capitalize()}", "\n".join(items)]
    run = "\n".join(fact_lines(audit_facts(audit), FILE_WIDTH))
    return "\n\n".join([*blocks, "### The run", fenced(run)])


def render_json(audit: Audit) -> str:
    analysis = audit.result.analysis
    report = {
        "schema": SCHEMA,
        "waits": list(map(_wait_as_json, audit.waits)),
        "reasons": audit.result.doubts,
        "device": analysis.run.simulation.device if analysis.run.simulation else None,
        "graph_launches": analysis.coverage.graph_launches,
        "runs": audit.runs,
    }
    return json.dumps(report, indent=2)


def _wait_as_json(wait: AuditedWait) -> dict[str, object]:
    finding = wait.prevents
    return {
        "id": wait.id,
        "status": wait.status,
        "operation": wait.event.operation,
        "count": wait.count,
        "seconds": wait.seconds,
        "stack": list(map(wording.describe_frame, wait.stack)),
        "prevents": finding and {"kind": finding.kind, "tensors": list(finding.tensors)},
        "covered_by": wait.covered_by,
        "reason": wait.reason,
        "site": describe_site(wait),
    }


def _describe_callers(wait: AuditedWait) -> str:
    outer = wait.stack[wait.stack.index(wait.frame) + 1 :] if wait.frame else ()
    callers = [brief_name(frame) for frame in outer if not is_platform_code(frame)]
    return " < ".join(callers[:_BRIEF_CALLERS])
