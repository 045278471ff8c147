"""What a report says, as labelled lines. The text is as the trace has it, not yet printable."""

from collections import Counter
from collections.abc import Iterator

from ...sanitizer.analysis.result import Coverage
from ...sanitizer.core.conflict import ConflictSide
from ...sanitizer.findings.advice import advice
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.several import by_text
from ...sanitizer.gate.suppression_files import shipped_sets
from ...sanitizer.gate.verdict import Result
from ...tracer.trace.events import Mode, describe_exit
from ..console.plain import counted
from . import wording
from .outstanding import outstanding_facts
from .runs import verdict_facts

Fact = tuple[str, str]

FRAME = "frame"
"""The label of a line that holds one frame of a whole stack."""
_BRIEF_TENSORS = 10
_BRIEF_RUNS = 4


def finding_facts(finding: GroupedFinding, full: bool) -> Iterator[Fact]:
    most = len(finding.tensors) if full else _BRIEF_TENSORS
    if finding.tensors:
        yield "tensors", wording.describe_tensors(finding, most)
    if purpose := wording.describe_purpose(finding):
        yield "holds", purpose
    yield "memory", wording.describe_memory(finding)
    yield from _side(finding.example.earlier, finding.overlaps[0].earlier.mode, full)
    if finding.example.freed:
        yield from _side(finding.example.freed, Mode.FREE, full)
    yield from _side(finding.example.later, finding.overlaps[0].later.mode, full)
    yield from (("writer", line) for line in wording.describe_writers(finding, most))
    yield "order", wording.describe_order(finding)
    if caveat := wording.describe_undocumented(finding):
        yield "caveat", caveat
    yield "fix", advice(finding)
    yield from identity_facts(finding)


def identity_facts(finding: GroupedFinding) -> Iterator[Fact]:
    yield "id", wording.describe_names(finding)
    if difference := wording.describe_difference(finding):
        yield "differs", difference


def _side(side: ConflictSide, mode: Mode, full: bool) -> Iterator[Fact]:
    yield mode, wording.describe_operation(side)
    if full:
        yield from ((FRAME, wording.describe_frame(frame)) for frame in side.stack)
    elif callers := wording.describe_callers_of(side):
        yield "", callers


def describe_coverage(coverage: Coverage) -> str:
    launches = counted(coverage.graph_launches, "graph launch")
    queues = counted(len(coverage.queues), "queue")
    layers = ", ".join(coverage.layers) or "none"
    return f"{counted(coverage.events, 'event')}, {launches} on {queues}; layers: {layers}"


def run_facts(result: Result, full: bool = False) -> Iterator[Fact]:
    if result.runs:
        yield from verdict_facts(result, full)
        yield "Observed", describe_coverage(result.analysis.coverage)
        gaps = [(run.name, list(_gaps(run.result))) for run in result.runs if run.result]
        yield from _shared(gaps)
    else:
        yield from recording_facts(result)
        yield from outstanding_facts(result.analysis, full)


def _shared(facts_of_runs: list[tuple[str, list[Fact]]]) -> Iterator[Fact]:
    """Each fact once, after the names of the runs that it is true of."""
    labels = {text: label for _, facts in facts_of_runs for label, text in facts}
    texts = by_text((name, text) for name, facts in facts_of_runs for _, text in facts)
    for text, names in texts.items():
        yield labels[text], f"{wording.abridge(names, _BRIEF_RUNS)}: {text}"


def recording_facts(result: Result) -> Iterator[Fact]:
    run, coverage = result.analysis.run, result.analysis.coverage
    ending = describe_exit(run.exit_status) if run.exit_status is not None else "end not seen"
    ending = "still running" if result.analysis.running else ending
    ending = f"was told to stop and {ending}" if run.told_to_stop else ending
    yield "Program", f"{run.command} ({ending})"
    if simulation := run.simulation:
        device = wording.describe_simulation(simulation)
        yield "Simulated", f"{device}; it {wording.assumptions(simulation)}"
    if run.invalid_indices:
        yield "", f"out-of-range indices that it skipped: {run.invalid_indices:,}"
    yield "Observed", describe_coverage(coverage)
    yield from _gaps(result)


def _gaps(result: Result) -> Iterator[Fact]:
    """The gaps that do not affect the verdict. The others are listed with it, as its doubts."""
    coverage, allowed = result.analysis.coverage, result.gate.allowed_gaps
    for gap in coverage.gaps:
        if not gap.is_blind:
            yield "Gap", gap.detail
        elif gap.kind in allowed:
            yield "Gap", f"{gap.detail} (allowed by --allow-gap {gap.kind})"
    kinds = [kind for kind in coverage.blind if kind not in allowed]
    if kinds and coverage.queued_operations:
        options = " ".join(f"--allow-gap {kind}" for kind in kinds)
        yield "Blind", f"a race could be hidden, as the verdict says; {options} accepts that risk"


def gate_facts(result: Result) -> Iterator[Fact]:
    yield from _suppressions(result)
    if baseline := result.gate.baseline:
        known = sum(map(result.gate.is_known, result.findings))
        new = len(result.findings) - known
        yield "Baseline", f"{baseline.source}: {new:,} new, {known:,} known, {_fixed(result)}"
    for gone in result.fixed:
        yield "Fixed", "  ".join(filter(None, (gone.kind, gone.id, gone.fingerprint, gone.summary)))


def _fixed(result: Result) -> str:
    if not result.runs and not result.saw_everything:
        return "this run cannot tell what is fixed"
    fixed = f"{len(result.fixed):,} fixed"
    if not result.not_retested:
        return fixed
    return (
        f"{fixed}, {len(result.not_retested):,} not retested: that takes a conclusive run with the "
        "baseline's device, program, options and workload"
    )


def _suppressions(result: Result) -> Iterator[Fact]:
    unused_in_sets: Counter[str] = Counter()
    for entry, count in result.suppressed.items():
        place = f"{entry.source}:{entry.line}"
        if count:
            yield "Suppressed", f"{counted(count, 'conflict')} by {place}: {entry.reason}"
        elif entry.source in shipped_sets():
            unused_in_sets[entry.source] += 1
        else:
            yield "Unused", f"{place} matched nothing: {entry.reason}"
    for name, count in unused_in_sets.items():
        yield "Unused", f"{counted(count, 'suppression')} of the {name} set matched nothing"
    for name, count in result.matching_sets.items():
        findings = counted(count, "finding")
        yield "Hint", f"--suppressions {name} would accept {findings} as known and harmless"
