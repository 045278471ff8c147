"""The report for programs. Keys are only ever added."""

import json
from dataclasses import asdict
from typing import Any

from ...sanitizer.advice import advice, summary
from ...sanitizer.analysis import Analysis, Side
from ...sanitizer.findings import Finding
from ...sanitizer.gate import Gate, Result
from ...sanitizer.suppressions import Suppression
from . import wording

SCHEMA = 1


def render_json(result: Result) -> str:
    analysis = result.analysis
    entries = result.suppressed.items()
    document = {
        "schema": SCHEMA,
        "verdict": result.verdict,
        "reasons": result.doubts,
        "program": _program(analysis),
        "simulation": _simulation(analysis),
        "coverage": _coverage(analysis),
        "findings": [_finding(one, result.gate) for one in result.findings],
        "fixed": [
            {"id": known.id, "kind": known.kind, "summary": known.summary} for known in result.fixed
        ],
        "suppressed": [_suppression(entry) | {"count": count} for entry, count in entries if count],
        "unused_suppressions": [_suppression(entry) for entry, count in entries if not count],
        "matching_sets": result.matching_sets,
        "pending": [
            {
                "actor": pending.queue.name,
                "operation": pending.event.operation,
                "event": pending.event.id,
                "host_waiting": pending.host_waiting,
            }
            for pending in analysis.pending
        ],
    }
    return json.dumps(document, indent=2)


def _program(analysis: Analysis) -> dict[str, Any]:
    run = analysis.run
    return {
        "command": run.command,
        "exit_status": run.exit_status,
        "told_to_stop": bool(run.told_to_stop),
        "workload": run.workload,
    }


def _simulation(analysis: Analysis) -> dict[str, Any] | None:
    simulation = analysis.run.simulation
    if simulation is None:
        return None
    return asdict(simulation) | {
        "assumes": wording.assumptions(simulation),
        "invalid_indices": analysis.run.invalid_indices,
    }


def _coverage(analysis: Analysis) -> dict[str, Any]:
    coverage = analysis.coverage
    return {
        "events": coverage.events,
        "graph_launches": coverage.graph_launches,
        "queues": len(coverage.queues),
        "layers": coverage.layers,
        "gaps": [gap.detail for gap in coverage.gaps],
    }


def _finding(finding: Finding, gate: Gate) -> dict[str, Any]:
    return {
        "id": finding.id,
        "kind": finding.kind,
        "certainty": finding.certainty,
        "count": finding.count,
        "fails": gate.fails(finding),
        "in_baseline": gate.is_known(finding),
        "summary": summary(finding),
        "tensors": list(finding.tensors),
        "memory": wording.describe_memory(finding),
        "earlier": _side(finding.example.earlier),
        "later": _side(finding.example.later),
        "order": wording.describe_order(finding),
        "undocumented": finding.example.undocumented,
        "advice": advice(finding),
    }


def _side(side: Side) -> dict[str, Any]:
    return {
        "actor": side.actor,
        "operation": side.event.operation,
        "event": side.event.id,
        "stack": [wording.describe_frame(frame) for frame in side.stack],
    }


def _suppression(entry: Suppression) -> dict[str, Any]:
    return {"source": entry.source, "line": entry.line, "reason": entry.reason}
