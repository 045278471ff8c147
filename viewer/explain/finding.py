"""The shortest story of one conflict."""

import click

from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.verdict import Gate
from ...sanitizer.timeline.queries import Index
from ..reports import facts
from ..reports.text import DETAIL_INDENT, detail_lines, headline, labelled
from .narrator import MISSING, Narrator

_BESIDE_THE_STORY = ("tensors", "holds", "memory", "writer", "caveat", "fix", "id", "differs")


def explain_finding(index: Index, finding: GroupedFinding) -> str:
    steps = Narrator(index).story(finding)
    indent = max(DETAIL_INDENT, *(len(f"  {step.label}  ") for step in steps))
    lines = [headline(finding, Gate()), labelled("", summary(finding), 2), ""]
    for label, text, callers in steps:
        line = labelled(f"  {label.upper() if label == MISSING else label}", text, indent)
        lines.append(click.style(line, fg="red", bold=True) if label == MISSING else line)
        if callers:
            lines.append(click.style(labelled("", callers, indent), dim=True))
    beside = (one for one in facts.finding_facts(finding, False) if one[0] in _BESIDE_THE_STORY)
    return "\n".join([*lines, "", *detail_lines(beside, indent)])
