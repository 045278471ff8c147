"""The report for a bug tracker. What comes from a trace is always in a code span or a fence."""

import re
import textwrap

from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.verdict import Gate, Result
from ...tracer.privacy import scrub
from ..console.plain import counted, printable
from . import facts, wording
from .runs import describe_scope, sighting_facts
from .text import FILE_WIDTH, fact_lines, finding_lines

_IN_FULL = 3
_IN_BRIEF = 10
_BRIEF_TENSORS = 3
_MOST_FACTS = 32


def render_markdown(result: Result) -> str:
    """A few findings in full and a few more in a line each, the failing ones first."""
    gate = result.gate
    findings = sorted(result.findings, key=lambda one: (not gate.fails(one), -one.count))
    blocks = [f"## hazard-trace: {result.verdict} ({wording.describe_verdict(result)})"]
    blocks.append(f"Checked {code_span(describe_scope(result))}.")
    if kinds := ", ".join(map(code_span, result.allowed_kinds)):
        blocks.append(f"A race could be hidden in the allowed gaps: {kinds}.")
    blocks += [finding_as_markdown(finding, result) for finding in findings[:_IN_FULL]]
    if rest := findings[_IN_FULL:]:
        lines = [_in_brief(finding, result) for finding in rest[:_IN_BRIEF]]
        if len(rest) > _IN_BRIEF:
            lines.append(f"- and {len(rest) - _IN_BRIEF:,} more; `hazard-trace report` has all")
        blocks += ["### Other findings", "\n".join(lines)]
    blocks += ["### The runs" if result.runs else "### The run", run_as_markdown(result)]
    return "\n\n".join(blocks)


def finding_as_markdown(finding: GroupedFinding, result: Result) -> str:
    body = textwrap.dedent("\n".join(finding_lines(finding, False, FILE_WIDTH, result)))
    return f"### {_title(finding, result.gate)}\n\n{fenced(scrub(body))}"


def run_as_markdown(result: Result) -> str:
    doubts = [("Doubt", doubt) for doubt in result.doubts]
    about = [*doubts, *facts.run_facts(result), *facts.gate_facts(result)]
    lines = [(label, scrub(text)) for label, text in about if label != "Unused"]
    most = _MOST_FACTS + len(result.runs)
    if len(lines) > most:
        lines[most:] = [("", f"and {counted(len(lines) - most, 'more line')}")]
    version = ("Recorded", f"by hazard-trace {result.analysis.run.version}".strip())
    return fenced("\n".join(fact_lines([*lines, version], FILE_WIDTH)))


def _title(finding: GroupedFinding, gate: Gate) -> str:
    standing = wording.describe_standing(finding, gate)
    notes = filter(None, (finding.certainty, counted(finding.count, "conflict"), standing))
    names = " ".join(f"`{name}`" for name in dict.fromkeys([finding.id, finding.name]))
    return f"{finding.kind} {names} ({', '.join(notes)})"


def _in_brief(finding: GroupedFinding, result: Result) -> str:
    about = (
        wording.describe_tensors(finding, _BRIEF_TENSORS),
        wording.describe_purpose(finding),
        *wording.describe_writers(finding, _BRIEF_TENSORS),
        wording.describe_undocumented(finding),
        wording.describe_difference(finding),
        *(f"{label}: {scrub(text)}" for label, text in sighting_facts(finding, result, False)),
    )
    return " ".join(
        [f"- {_title(finding, result.gate)}", *(code_span(text) for text in about if text)]
    )


def _ticks(text: str, least: int) -> str:
    """More backticks than any run of them in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code_span(text: str) -> str:
    ticks, padding = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{padding}{printable(text)}{padding}{ticks}"


def fenced(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"
