"""How reports name a finding, and what tells it from others that have its id."""

from collections.abc import Iterator
from posixpath import basename

from ...sanitizer.findings.grouping import Finding
from ...tracer.trace.events import Frame
from ..console.plain import counted
from . import wording
from .facts import Fact


def identity_facts(finding: Finding) -> Iterator[Fact]:
    yield "id", describe_names(finding)
    if difference := describe_difference(finding):
        yield "differs", difference


def describe_names(finding: Finding) -> str:
    shared = f", shared with {counted(finding.namesakes, 'other finding')}"
    return f"{finding.id}{shared if finding.namesakes else ''}; fingerprint {finding.fingerprint}"


def describe_difference(finding: Finding) -> str:
    """Empty unless its id is shared."""
    sides = finding.example.earlier, finding.example.later
    return "; ".join(
        f"its {wording.name_operation(side.event.operation)} is from {_describe_call(frame)}"
        for side, frame in zip(sides, finding.difference, strict=True)
        if frame
    )


def _describe_call(frame: Frame) -> str:
    """With its address, since one line can hold several calls and many frames have no line."""
    line = f"{basename(frame.file)}:{frame.line}" if frame.file and frame.line else ""
    address = f"{frame.module}+{frame.offset:#x}" if frame.function and not frame.is_python else ""
    place = ", ".join(filter(None, (line, address)))
    return f"{frame.label} ({place})" if place else frame.label
