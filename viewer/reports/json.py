"""The report for programs. Keys are only ever added."""

import json
from dataclasses import asdict
from typing import Any

from ...sanitizer.analysis.outstanding import OpenWait
from ...sanitizer.analysis.result import Analysis
from ...sanitizer.core.conflict import ConflictSide
from ...sanitizer.findings.advice import advice, summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.findings.writers import Writer
from ...sanitizer.gate.baseline import BaselineEntry
from ...sanitizer.gate.suppressions import Suppression
from ...sanitizer.gate.verdict import NamedRun, Result
from ...tracer.trace.events import Queue
from . import wording
from .outstanding import OutstandingWork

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
        "findings": [_finding(one, result) for one in result.findings],
        "fixed": [_fixed(known) for known in result.fixed],
        "not_retested": [_fixed(known) for known in result.not_retested],
        "accepted": result.accepted,
        "suppressed": [_suppression(entry) | {"count": count} for entry, count in entries if count],
        "unused_suppressions": [_suppression(entry) for entry, count in entries if not count],
        "matching_sets": result.matching_sets,
        **_outstanding(analysis),
    }
    if result.runs:
        document["runs"] = [_run(run) for run in result.runs]
    return json.dumps(document, indent=2)


def _run(run: NamedRun) -> dict[str, Any]:
    analysis = run.analysis
    return {
        "name": run.name,
        "command": run.command or (analysis.run.command if analysis else ""),
        "verdict": run.verdict,
        "reasons": run.reasons,
        "trace": run.trace,
        "findings": list(run.findings),
        "program": analysis and _program(analysis),
        "simulation": analysis and _simulation(analysis),
        "coverage": analysis and _coverage(analysis),
        **(_outstanding(analysis) if analysis else {}),
    }


def _outstanding(analysis: Analysis) -> dict[str, Any]:
    labels = OutstandingWork(analysis).labels
    return {
        "pending": [
            {
                "actor": pending.queue.name,
                "queue": labels[pending.queue],
                "pid": pending.process.pid,
                "operation": pending.event.operation,
                "event": pending.event.id,
                "host_waiting": pending.host_waiting,
            }
            for pending in analysis.pending
        ],
        "waits": [_wait(wait, labels) for wait in analysis.open_waits],
        "last_calls": [
            {
                "pid": call.process.pid,
                "operation": call.event.operation,
                "event": call.event.id,
                "stack": [wording.describe_frame(frame) for frame in call.stack],
            }
            for call in analysis.last_calls
        ],
        "backlog": [
            {
                "queue": labels[one.queue],
                "pid": one.process.pid,
                "graphs": one.graphs,
                "event": one.event,
            }
            for one in analysis.backlogs
        ],
    }


def _wait(wait: OpenWait, labels: dict[Queue, str]) -> dict[str, Any]:
    return {
        "pid": wait.process.pid,
        "thread": wait.thread,
        "operation": wait.event.operation,
        "event": wait.event.id,
        "queues": [labels[queue] for queue in wait.queues],
        "seconds": round(wait.seconds, 3),
        "stack": [wording.describe_frame(frame) for frame in wait.stack],
    }


def _program(analysis: Analysis) -> dict[str, Any]:
    run = analysis.run
    return {
        "command": run.command,
        "environment": run.environment.split(),
        "running": analysis.running,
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
        "blind": coverage.blind,
    }


def _finding(finding: GroupedFinding, result: Result) -> dict[str, Any]:
    gate, runs = result.gate, result.runs_with(finding)
    sightings = {"runs": [run.name for run in runs], "command": runs[0].command} if runs else {}
    return {
        "id": finding.id,
        "fingerprint": finding.fingerprint,
        "kind": finding.kind,
        "certainty": finding.certainty,
        "count": finding.count,
        "fails": gate.fails(finding),
        "in_baseline": gate.is_known(finding),
        "summary": summary(finding),
        "tensors": list(finding.tensors),
        "purpose": wording.describe_purpose(finding) or None,
        "writers": [_writer(one) for one in finding.writers.listed()],
        "memory": wording.describe_memory(finding),
        "earlier": _side(finding.example.earlier),
        "later": _side(finding.example.later),
        "order": wording.describe_order(finding),
        "undocumented": finding.example.undocumented,
        "advice": advice(finding),
        **sightings,
    }


def _writer(writer: Writer) -> dict[str, Any]:
    return {
        "function": writer.function or None,
        "tensors": list(writer.tensors),
        "stack": [wording.describe_frame(frame) for frame in writer.stack],
    }


def _fixed(known: BaselineEntry) -> dict[str, Any]:
    return {
        "id": known.id or known.fingerprint,
        "fingerprint": known.fingerprint or None,
        "kind": known.kind,
        "summary": known.summary,
    }


def _side(side: ConflictSide) -> dict[str, Any]:
    return {
        "actor": side.actor,
        "operation": side.event.operation,
        "event": side.event.id,
        "stack": [wording.describe_frame(frame) for frame in side.stack],
    }


def _suppression(entry: Suppression) -> dict[str, Any]:
    return {"source": entry.source, "line": entry.line, "reason": entry.reason}
