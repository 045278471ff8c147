"""The report for a terminal. Everything that comes from a trace passes through `printable`."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator

import click

from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.verdict import Gate, Result, Verdict
from ..console.plain import counted, printable
from . import facts, wording
from .runs import COMMAND, sighting_facts

FILE_WIDTH = 100
"""For text that goes into another format, whatever the terminal's width."""
_COLOURS = {Verdict.CLEAN: "green", Verdict.HAZARDS: "red", Verdict.INCONCLUSIVE: "yellow"}
_MAX_WIDTH = 110
_MIN_WIDTH = 60
DETAIL_INDENT = 11
_FOOTER_LABEL_WIDTH = 12


def render_text(result: Result, full: bool = False) -> str:
    """The findings, the run, and last the verdict, where it stays in sight."""
    lines = []
    for finding in result.findings:
        lines += [headline(finding, result.gate), *finding_lines(finding, full, result=result), ""]
    lines += fact_lines([*facts.run_facts(result, full), *facts.gate_facts(result)])
    lines.append(verdict_line(result.verdict, wording.describe_verdict(result)))
    lead = "  also:" if result.verdict is Verdict.HAZARDS else "  -"
    lines += [labelled(lead, doubt, len(lead) + 1) for doubt in result.doubts]
    return "\n".join(lines)


def render_full_text(result: Result) -> str:
    """The report with whole stacks and all tensors."""
    return render_text(result, full=True)


def labelled(label: str, text: str, indent: int, width: int | None = None) -> str:
    """A label, and beside it text that wraps at `width`, by default the terminal's."""
    columns = shutil.get_terminal_size((_MAX_WIDTH, 24)).columns
    return textwrap.fill(
        printable(text),
        width or max(_MIN_WIDTH, min(columns, _MAX_WIDTH)),
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def fact_lines(labelled_facts: Iterable[facts.Fact], width: int | None = None) -> list[str]:
    return [labelled(label, text, _FOOTER_LABEL_WIDTH, width) for label, text in labelled_facts]


def headline(finding: GroupedFinding, gate: Gate) -> str:
    kind = click.style(finding.kind, fg="red" if gate.fails(finding) else "yellow", bold=True)
    standing = wording.describe_standing(finding, gate)
    count = counted(finding.count, "conflict") + (standing and f"  ({standing})")
    return f"{kind}  {click.style(finding.id, bold=True)}  {finding.certainty}  {count}"


def finding_lines(
    finding: GroupedFinding, full: bool, width: int | None = None, result: Result | None = None
) -> Iterator[str]:
    """With a result of several runs, the lines end with those that show the finding."""
    sightings = sighting_facts(finding, result, full) if result else []
    yield labelled("", summary(finding), 2, width)
    yield from detail_lines([*facts.finding_facts(finding, full), *sightings], width=width)


def detail_lines(
    details: Iterable[facts.Fact], indent: int = DETAIL_INDENT, width: int | None = None
) -> Iterator[str]:
    """The lines under a headline. A frame and a command are never wrapped."""
    for label, text in details:
        if label == facts.FRAME:
            yield " " * (indent + 2) + printable(text)
        elif label == COMMAND:
            yield f"  {label}".ljust(indent) + printable(text)
        else:
            yield labelled(f"  {label}", text, indent, width)


def verdict_line(verdict: Verdict, detail: str) -> str:
    return f"\nVerdict: {click.style(verdict, fg=_COLOURS[verdict], bold=True)} ({detail})"
