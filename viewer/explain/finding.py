"""The shortest story of one conflict."""

from collections.abc import Iterator

import click

from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import Finding
from ...sanitizer.gate.verdict import Gate
from ...sanitizer.timeline.queries import Index
from ..reports import facts, wording
from ..reports.identity import identity_facts
from ..reports.text import headline, labelled
from .narrator import Narrator, Step

_LABEL_WIDTH = 11
_BESIDE_THE_STORY = ("tensors", "memory", "caveat", "fix")


def explain_finding(index: Index, finding: Finding, gate: Gate) -> str:
    steps = Narrator(index).story(finding)
    indent = max(_LABEL_WIDTH, *(len(f"  #{step.event}  ") for step in steps), 0)
    lines = [headline(finding, gate), labelled("", summary(finding), 2), ""]
    if not finding.example.newest_ordered:
        lines.append(labelled("  before", wording.describe_order(finding), indent))
    lines += [line for step in steps for line in _step(step, indent)]
    lines.append("")
    for label, text in facts.finding_facts(finding, full=False):
        if label in _BESIDE_THE_STORY:
            lines.append(labelled(f"  {label}", text, indent))
    lines += [labelled(f"  {label}", text, indent) for label, text in identity_facts(finding)]
    return "\n".join(lines)


def _step(step: Step, indent: int) -> Iterator[str]:
    if step.event is None:
        yield click.style(labelled("  MISSING", step.text, indent), fg="red", bold=True)
    else:
        yield labelled(f"  #{step.event}", step.text, indent)
    if step.callers:
        yield click.style(labelled("", step.callers, indent), dim=True)
