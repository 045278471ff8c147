"""The Python API: open a trace, list its findings. docs/trace-format.md describes it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..tracer.errors import HazardTraceError
from ..tracer.trace.events import Frame
from .analysis.analyser import analyse_file
from .core.conflict import ConflictSide
from .findings import grouping as findings
from .findings.advice import advice, summary
from .gate.verdict import Gate, judge, load_gate

__all__ = ["Finding", "Frame", "HazardTraceError", "Report", "Side", "check"]

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Side:
    actor: str
    operation: str
    event: int
    stack: tuple[Frame, ...]


@dataclass(frozen=True)
class Finding:
    id: str
    kind: str
    certainty: str
    count: int
    fails: bool
    summary: str
    tensors: tuple[str, ...]
    earlier: Side
    later: Side
    undocumented: tuple[str, ...]
    advice: str
    fingerprint: str = ""


@dataclass(frozen=True)
class Report:
    verdict: str
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...]
    fixed: tuple[str, ...]
    events: int
    graph_launches: int
    gaps: tuple[str, ...]
    blind: tuple[str, ...] = ()
    fixed_fingerprints: tuple[str, ...] = ()
    """In the order of `fixed`. One is empty where the baseline's entry has none."""


def check(
    trace: StrPath,
    *,
    fail_on: str | Iterable[str] = (),
    suppressions: StrPath | Iterable[StrPath] = (),
    baseline: StrPath | None = None,
    allow_gap: str | Iterable[str] = (),
) -> Report:
    """Does what `hazard-trace check` does. Raises HazardTraceError for input that it cannot use."""
    report = None if baseline is None else os.fspath(baseline)
    gate = load_gate(_names(fail_on), _names(suppressions), report, _names(allow_gap))
    result = judge(analyse_file(Path(trace)), gate)
    coverage = result.analysis.coverage
    return Report(
        verdict=str(result.verdict),
        reasons=tuple(result.doubts),
        findings=tuple(_finding(one, gate) for one in result.findings),
        fixed=tuple(known.id or known.fingerprint for known in result.fixed),
        events=coverage.events,
        graph_launches=coverage.graph_launches,
        gaps=tuple(gap.detail for gap in coverage.gaps),
        blind=tuple(coverage.blind),
        fixed_fingerprints=tuple(known.fingerprint for known in result.fixed),
    )


def _names(given: StrPath | Iterable[StrPath]) -> list[str]:
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def _finding(finding: findings.GroupedFinding, gate: Gate) -> Finding:
    return Finding(
        id=finding.id,
        fingerprint=finding.fingerprint,
        kind=str(finding.kind),
        certainty=finding.certainty,
        count=finding.count,
        fails=gate.fails(finding),
        summary=summary(finding),
        tensors=tuple(finding.tensors),
        earlier=_side(finding.example.earlier),
        later=_side(finding.example.later),
        undocumented=finding.example.undocumented,
        advice=advice(finding),
    )


def _side(side: ConflictSide) -> Side:
    return Side(side.actor, str(side.event.operation), side.event.id, side.stack)
