"""The report for a terminal. Everything that comes from a trace passes through `printable`."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator

import click

from ...sanitizer.advice import advice, summary
from ...sanitizer.analysis import Side
from ...sanitizer.findings import Finding, is_program_code
from ...sanitizer.gate import Result, Verdict
from ...sanitizer.suppression_files import shipped_sets
from ...tracer.events import Mode, describe_exit
from ..plain import counted, printable
from . import wording

_COLOURS = {Verdict.CLEAN: "green", Verdict.HAZARDS: "red", Verdict.INCONCLUSIVE: "yellow"}
_MAX_WIDTH = 110
_MIN_WIDTH = 60
_BRIEF_TENSORS = 10
_BRIEF_FRAMES = 3
_FINDING_LABEL_WIDTH = 11
_FOOTER_LABEL_WIDTH = 12


def render_text(result: Result, full: bool = False) -> str:
    """The verdict comes last, where it stays in sight. `full` adds whole stacks and all tensors."""
    lines = []
    for finding in result.findings:
        lines += [*_finding(finding, result.gate.fails(finding), full), ""]
    for label, text in (*_coverage(result), *_suppressions(result)):
        lines.append(_labelled(label, text, _FOOTER_LABEL_WIDTH))
    verdict = click.style(result.verdict, fg=_COLOURS[result.verdict], bold=True)
    lines.append(f"\nVerdict: {verdict} ({wording.describe_verdict(result)})")
    lead = "  also:" if result.verdict is Verdict.HAZARDS else "  -"
    lines += [_labelled(lead, doubt, len(lead) + 1) for doubt in result.doubts]
    return "\n".join(lines)


def _labelled(label: str, text: str, indent: int) -> str:
    width = shutil.get_terminal_size((_MAX_WIDTH, 24)).columns
    return textwrap.fill(
        printable(text),
        max(_MIN_WIDTH, min(width, _MAX_WIDTH)),
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _field(label: str, text: str) -> str:
    return _labelled(f"  {label}", text, _FINDING_LABEL_WIDTH)


def _finding(finding: Finding, fails: bool, full: bool) -> Iterator[str]:
    kind = click.style(finding.kind, fg="red" if fails else "yellow", bold=True)
    passes = "" if fails else "  (does not fail the gate)"
    count = counted(finding.count, "conflict")
    yield f"{kind}  {click.style(finding.id, bold=True)}  {finding.certainty}  {count}{passes}"
    yield _labelled("", summary(finding), 2)
    if finding.tensors:
        yield _field("tensors", _tensors(finding, full))
    yield _field("memory", wording.describe_memory(finding))
    yield from _side(finding.example.earlier, finding.overlaps[0].earlier.mode, full)
    yield from _side(finding.example.later, finding.overlaps[0].later.mode, full)
    yield _field("order", wording.describe_order(finding))
    yield _field("fix", advice(finding))


def _tensors(finding: Finding, full: bool) -> str:
    names = [wording.describe_tensor(access) for access in finding.tensors.values()]
    if full or len(names) <= _BRIEF_TENSORS:
        return ", ".join(names)
    return f"{', '.join(names[:_BRIEF_TENSORS])} and {len(names) - _BRIEF_TENSORS:,} more"


def _side(side: Side, mode: Mode, full: bool) -> Iterator[str]:
    yield _field(mode, wording.describe_operation(side))
    if full:
        indent = " " * (_FINDING_LABEL_WIDTH + 2)
        yield from (indent + printable(wording.describe_frame(frame)) for frame in side.stack)
    elif callers := [frame.label for frame in side.stack if is_program_code(frame)]:
        yield _field("", " < ".join(callers[:_BRIEF_FRAMES]))


def _coverage(result: Result) -> Iterator[tuple[str, str]]:
    run, coverage = result.analysis.run, result.analysis.coverage
    ending = describe_exit(run.exit_status) if run.exit_status is not None else "end not seen"
    yield (
        "Program",
        f"{run.command} ({'was told to stop and ' if run.told_to_stop else ''}{ending})",
    )
    if simulation := run.simulation:
        yield (
            "Simulated",
            f"{wording.describe_simulation(simulation)}; it {wording.assumptions(simulation)}",
        )
    if run.invalid_indices:
        yield "", f"out-of-range indices that it skipped: {run.invalid_indices:,}"
    launches = (
        f"{coverage.graph_launches:,} graph launch{'' if coverage.graph_launches == 1 else 'es'}"
    )
    queues = counted(len(coverage.queues), "queue")
    layers = ", ".join(coverage.layers) or "none"
    yield (
        "Observed",
        f"{counted(coverage.events, 'event')}, {launches} on {queues}; layers: {layers}",
    )
    yield from (("Gap", gap.detail) for gap in coverage.gaps if gap.detail not in result.doubts)
    pending = Counter((one.queue.name, one.host_waiting) for one in result.analysis.pending)
    for (queue, host_waiting), count in pending.items():
        state = "the host was waiting" if host_waiting else "never waited for"
        yield "Pending", f"{counted(count, 'operation')} on {queue} at the end, {state}"


def _suppressions(result: Result) -> Iterator[tuple[str, str]]:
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
        yield (
            "Hint",
            f"--suppressions {name} would accept {counted(count, 'finding')} as known and harmless",
        )
