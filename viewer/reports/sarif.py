"""SARIF 2.1.0, for code scanning services and editors."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...sanitizer.advice import summary
from ...sanitizer.analysis import Side
from ...sanitizer.callers import own_frames
from ...sanitizer.findings import Finding
from ...sanitizer.gate import Gate, Result
from ...sanitizer.overlaps import Kind
from ...tracer.events import Frame
from ..plain import printable
from ..sources import local_path
from . import facts, wording

Json = dict[str, Any]

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_RULES = {
    Kind.WRITE_AFTER_READ: "Bytes are overwritten while pending work may still be reading them.",
    Kind.READ_AFTER_WRITE: "Bytes are read while pending work may still be writing them.",
    Kind.WRITE_AFTER_WRITE: "Bytes are overwritten while pending work may still be writing them.",
    Kind.USE_AFTER_FREE: "A buffer is freed while pending work may still be using it.",
}


def render_sarif(result: Result) -> str:
    rules = [{"id": kind, "shortDescription": _message(text)} for kind, text in _RULES.items()]
    driver = {"name": "hazard-trace", "version": version("hazard-trace"), "rules": rules}
    run = {
        "tool": {"driver": driver},
        "invocations": [_invocation(result)],
        "results": [_result(finding, result.gate) for finding in result.findings],
        "properties": {"verdict": result.verdict, "fixed": [known.id for known in result.fixed]},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _message(*lines: str) -> Json:
    """SARIF reads brackets as links and braces as placeholders."""
    text = re.sub(r"[\[\]\\]", r"\\\g<0>", "\n".join(map(printable, lines)))
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text)}


def _invocation(result: Result) -> Json:
    """An inconclusive run is an unsuccessful one, so that having no results closes no alert."""
    about = (*facts.run_facts(result), *facts.gate_facts(result))
    notes = [("error", doubt) for doubt in result.doubts]
    notes += [("note", f"{label}: {text}" if label else text) for label, text in about]
    return {
        "executionSuccessful": not result.doubts,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notes
        ],
    }


def _result(finding: Finding, gate: Gate) -> Json:
    earlier, later = finding.example.earlier, finding.example.later
    lines = (f"{label or 'from'}: {text}" for label, text in facts.finding_facts(finding, False))
    result = {
        "ruleId": finding.kind,
        "level": "error" if gate.fails(finding) else "warning",
        "message": _message(summary(finding), *lines),
        "locations": [_place(later if later.stack else earlier)],
        "relatedLocations": [_place(earlier)],
        "stacks": [_stack(side) for side in (earlier, later) if side.stack],
        "partialFingerprints": {"findingId/v1": finding.id},
        "occurrenceCount": finding.count,
        "properties": {
            "certainty": finding.certainty,
            "tensors": list(finding.tensors),
            "undocumented": finding.example.undocumented,
        },
    }
    if gate.baseline:
        result["baselineState"] = "unchanged" if gate.is_known(finding) else "new"
    return result


def _place(side: Side) -> Json:
    """The innermost frame of the program's own code, if possible one in the current folder."""
    frames = own_frames(side.stack) or list(side.stack)
    frame = next(filter(_relative_path, frames), frames[0] if frames else None)
    return (_location(frame) if frame else {}) | {
        "message": _message(wording.describe_operation(side))
    }


def _stack(side: Side) -> Json:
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
    """Without debug information, the module stands in for the source file."""
    path = _relative_path(frame) or frame.file or frame.module or "unknown"
    return "file://" * path.startswith("/") + quote(path, errors="replace")


def _relative_path(frame: Frame) -> str | None:
    path, here = local_path(frame), Path.cwd()
    inside = path and path.is_relative_to(here)
    return path.relative_to(here).as_posix() if path and inside else None
