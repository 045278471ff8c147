"""The shortest story of one conflict."""

import click

from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.verdict import Gate
from ...sanitizer.timeline.queries import Index
from ..reports import facts
from ..reports.text import headline, labelled
from .narrator import MISSING, Narrator

_LABEL_WIDTH = 11
_BESIDE_THE_STORY = ("tensors", "holds", "memory", "writer", "caveat", "fix", "id", "differs")


def explain_finding(index: Index, finding: GroupedFinding) -> str:
    steps = Narrator(index).story(finding)
    indent = max(_LABEL_WIDTH, *(len(f"  {step.label}  ") for step in steps))
    lines = [headline(finding, Gate()), labelled("", summary(finding), 2), ""]
    for label, text, callers in steps:
        line = labelled(f"  {label.upper() if label == MISSING else label}", text, indent)
        lines.append(click.style(line, fg="red", bold=True) if label == MISSING else line)
        if callers:
            lines.append(click.style(labelled("", callers, indent), dim=True))
    lines.append("")
    for label, text in facts.finding_facts(finding, full=False):
        if label in _BESIDE_THE_STORY:
            lines.append(labelled(f"  {label}", text, indent))
    return "\n".join(lines)
