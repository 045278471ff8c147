"""SARIF 2.1.0, for editors and for code scanning, within what GitHub requires of an upload.

What is said here of GitHub is from its documentation. No upload has been tried.
"""

import json
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...sanitizer.core.conflict import ConflictSide
from ...sanitizer.core.ranges.overlaps import Kind
from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.callers import own_frames
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.verdict import Result
from ...tracer.trace.events import Frame
from ..console.plain import counted, printable
from . import facts, wording
from .runs import describe_scope, sighting_facts
from .sources import local_path

Json = dict[str, Any]

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MOST_RESULTS = 5000
"""GitHub keeps no more of one run, and rejects a file with five times as many."""
_DEEDS = {
    Kind.WRITE_AFTER_READ: "Bytes are overwritten while pending work may still be reading them.",
    Kind.READ_AFTER_WRITE: "Bytes are read while pending work may still be writing them.",
    Kind.WRITE_AFTER_WRITE: "Bytes are overwritten while pending work may still be writing them.",
    Kind.USE_AFTER_FREE: "A buffer is freed while pending work may still be using it.",
}
_CAUSE = (
    "No wait orders the two operations, so the result depends on how fast the GPU is. "
    "The race is there even in a run whose answers are right."
)
_HELP = (
    "The result's message names both operations, and its line `fix` says what to change. "
    "`hazard-trace explain TRACE FINGERPRINT` tells the story of one conflict, and "
    "`hazard-trace run --wait-after FINGERPRINT -- PROGRAM` tries a wait without a rebuild. "
    "If the conflict is harmless, accept it in a file for `--suppressions`."
)
_EARLIER = 1
"""The id of the related location."""


def render_sarif(result: Result) -> str:
    rules = [_rule(kind) for kind in Kind]
    driver = {"name": "hazard-trace", "version": version("hazard-trace"), "rules": rules}
    findings = result.findings
    if len(findings) > _MOST_RESULTS:
        findings = sorted(findings, key=result.gate.fails, reverse=True)[:_MOST_RESULTS]
    run = {
        "tool": {"driver": driver},
        "invocations": [_invocation(result)],
        "results": [_result(finding, result) for finding in findings],
        "properties": {
            "verdict": result.verdict,
            "reasons": result.doubts,
            "configuration": describe_scope(result),
            "runs": [{"name": run.name, "verdict": run.verdict} for run in result.runs],
            "blind": result.analysis.coverage.blind,
            "fixed": [known.id or known.fingerprint for known in result.fixed],
            "fixedFingerprints": [known.fingerprint or None for known in result.fixed],
        },
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(kind: Kind) -> Json:
    return {
        "id": kind,
        "name": kind.title().replace("-", ""),
        "shortDescription": _message(_DEEDS[kind]),
        "fullDescription": _message(f"{_DEEDS[kind]} {_CAUSE}"),
        "help": {"text": _HELP.replace("`", '"'), "markdown": _HELP},
        "defaultConfiguration": {"level": "error"},
        "properties": {
            "tags": ["correctness", "concurrency"],
            "precision": "high",
            "problem.severity": "error",
        },
    }


def _message(*lines: str) -> Json:
    """Lines as plain text: SARIF would read brackets as links and braces as placeholders."""
    text = re.sub(r"[\[\]\\]", r"\\\g<0>", "\n".join(map(printable, lines)))
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text)}


def _invocation(result: Result) -> Json:
    """The run's facts, and whether it counts as successful.

    GitHub drops the results of an unsuccessful run, and closes the alerts that any other lacks. So
    a run with doubts is unsuccessful, or has a note of level "error", only if it has no results.
    """
    is_successful = bool(result.findings) or not result.doubts
    notes = [("warning" if is_successful else "error", doubt) for doubt in result.doubts]
    if (surplus := len(result.findings) - _MOST_RESULTS) > 0:
        notes.append(("warning", f"{counted(surplus, 'finding')} left out; the JSON has all"))
    if kinds := ", ".join(result.allowed_kinds):
        notes.append(("warning", f"a race could be hidden in the allowed gaps: {kinds}"))
    about = (*facts.run_facts(result), *facts.gate_facts(result))
    notes += [("note", f"{label}: {text}" if label else text) for label, text in about]
    return {
        "executionSuccessful": is_successful,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notes
        ],
    }


def _result(finding: GroupedFinding, result: Result) -> Json:
    gate, earlier, later = result.gate, finding.example.earlier, finding.example.later
    entry = {
        "ruleId": finding.kind,
        "level": "error" if gate.fails(finding) else "warning",
        "message": _describe(finding, result),
        "locations": [_place(later if later.stack else earlier)],
        "relatedLocations": [_place(earlier) | {"id": _EARLIER}],
        "stacks": [_stack(side) for side in (earlier, later) if side.stack],
        "partialFingerprints": {
            "findingId/v1": finding.id,
            "findingFingerprint/v1": finding.fingerprint,
            # GitHub reads no other. Its own hash of the line would merge the findings on one line.
            "primaryLocationLineHash": finding.fingerprint,
        },
        "occurrenceCount": finding.count,
        "properties": {
            "certainty": finding.certainty,
            "configurations": [run.name for run in result.runs_with(finding)],
            "tensors": list(finding.tensors),
            "undocumented": finding.example.undocumented,
        },
    }
    if gate.baseline:
        entry["baselineState"] = "unchanged" if gate.is_known(finding) else "new"
    return entry


def _describe(finding: GroupedFinding, result: Result) -> Json:
    """A result's message, with a doubt and a link to the earlier side: an alert shows no more."""
    about = list(facts.finding_facts(finding, full=False))
    about += sighting_facts(finding, result, full=False) or [("seen in", describe_scope(result))]
    if doubts := result.doubts:
        about.append(("incomplete", f"this run may have missed other findings: {doubts[0]}"))
    message = _message(summary(finding), *(f"{label or 'from'}: {text}" for label, text in about))
    return {"text": f"{message['text']}\nSee [the earlier operation]({_EARLIER})."}


def _place(side: ConflictSide) -> Json:
    """The innermost frame of the program's own code, if possible one in the current folder.

    GitHub requires a file and a line, so where they are not known it is the top of a stand-in.
    """
    frames = own_frames(side.stack) or list(side.stack) or [Frame("", 0, "unknown")]
    location = _location(next(filter(_relative_path, frames), frames[0]))
    location["physicalLocation"].setdefault("region", {"startLine": 1})
    return location | {"message": _message(wording.describe_operation(side))}


def _stack(side: ConflictSide) -> Json:
    return {
        "message": _message(wording.describe_operation(side)),
        "frames": [{"location": _location(frame), "module": frame.module} for frame in side.stack],
    }


def _location(frame: Frame) -> Json:
    physical: Json = {"artifactLocation": {"uri": _uri(frame)}}
    if frame.file and frame.line and frame.line > 0:
        physical["region"] = {"startLine": frame.line}
    logical = {"fullyQualifiedName": frame.label, "kind": "function"}
    return {"physicalLocation": physical, "logicalLocations": [logical]}


def _uri(frame: Frame) -> str:
    """The frame's source file, or without debug information its module."""
    path = _relative_path(frame) or frame.file or frame.module or "unknown"
    return "file://" * path.startswith("/") + quote(path, errors="replace")


def _relative_path(frame: Frame) -> str | None:
    """The file within the current folder. Links are resolved, or GitHub would show no alert."""
    given = local_path(frame)
    if given is None or not given.is_absolute() or "\0" in str(given):
        return None
    path, here = Path(os.path.realpath(given)), Path.cwd()
    return path.relative_to(here).as_posix() if path.is_relative_to(here) else None
