"""JUnit XML: one test for each finding, and one for whether each run could show anything."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.baseline import BaselineEntry
from ...sanitizer.gate.verdict import Result
from ..console.plain import printable
from . import facts, wording
from .runs import describe_run, describe_scope
from .text import FILE_WIDTH, fact_lines, finding_lines

_NAME = "hazard-trace"
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(result: Result) -> str:
    root = Element("testsuites", name=_NAME)
    scope = "several configurations" if result.runs else describe_scope(result)
    suite = SubElement(root, "testsuite", name=printable(f"{_NAME}: {scope}"))
    _add_doubts(_case(suite, "coverage", "the run is conclusive"), result.doubts)
    _add_runs(suite, result)
    _add_allowed_gaps(suite, result)
    entries: list[GroupedFinding | BaselineEntry] = [*result.findings, *result.fixed]
    entries += result.not_retested
    ids = Counter(one.id for one in entries)
    for one in entries:
        name = one.id if one.id and ids[one.id] == 1 else f"{one.id} {one.fingerprint}".strip()
        case = _case(suite, one.kind or "fixed", name)
        if isinstance(one, GroupedFinding):
            _add_outcome(case, one, result)
        elif one in result.not_retested:
            SubElement(case, "skipped", message="in the baseline, and not retested")
    suite.set("tests", str(len(suite)))
    for total, tag in _TOTALS.items():
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    about = [*facts.run_facts(result), *facts.gate_facts(result)]
    SubElement(suite, "system-out").text = "\n".join(fact_lines(about, FILE_WIDTH))
    ElementTree.indent(root)
    # In ASCII, with character references, it is right whatever the locale.
    body = ElementTree.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'


def _case(suite: Element, group: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=printable(f"{_NAME}.{group}"), name=name)


def _add_doubts(case: Element, doubts: list[str]) -> None:
    if message := printable("; ".join(doubts)):
        SubElement(case, "error", type="inconclusive", message=message).text = message


def _add_runs(suite: Element, result: Result) -> None:
    for run in result.runs:
        case = _case(suite, "configuration", printable(f"{run.name} is conclusive"))
        if run.skipped:
            SubElement(case, "skipped", message=printable(run.reason))
        else:
            _add_doubts(case, run.reasons)
            SubElement(case, "system-out").text = printable(describe_run(run))


def _add_allowed_gaps(suite: Element, result: Result) -> None:
    """A skipped test for each kind: it fails nothing, and does not look checked."""
    for kind in result.allowed_kinds:
        details = (printable(gap.detail) for gap in result.allowed_gaps if gap.kind == kind)
        case = _case(suite, "coverage", f"no gap of kind {kind}")
        skipped = SubElement(case, "skipped", message=f"allowed by --allow-gap {kind}")
        skipped.text = "\n".join(details)


def _add_outcome(case: Element, finding: GroupedFinding, result: Result) -> None:
    gate = result.gate
    if gate.fails(finding):
        message = printable(summary(finding))
        outcome = SubElement(case, "failure", type=str(finding.kind), message=message)
    else:
        outcome = SubElement(case, "skipped", message=wording.describe_standing(finding, gate))
    outcome.text = "\n".join(finding_lines(finding, True, FILE_WIDTH, result))
