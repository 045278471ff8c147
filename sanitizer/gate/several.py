"""One verdict for several runs, with their findings merged by cause."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from itertools import chain

from ...tracer.trace.events import Run
from ..analysis.result import Analysis, Coverage
from .configuration import configuration_of
from .verdict import Gate, NamedRun, Result, apply_gate, compare_with_baseline

_NO_RUN = Run(version="", started="", command="", environment="")


def judge_runs(runs: Sequence[NamedRun], gate: Gate) -> Result:
    judged = [
        replace(run, result=apply_gate(run.analysis, gate)) if run.analysis else run for run in runs
    ]
    ran = [run for run in judged if not run.skipped]
    shared = by_text((run.name, doubt) for run in ran for doubt in run.reasons)
    doubts = [f"{', '.join(names)}: {doubt}" for doubt, names in shared.items()]
    combined = _combine([run.analysis for run in runs if run.analysis])
    result = apply_gate(combined, gate)
    result = replace(result, runs=judged, doubts=doubts if ran else ["nothing could be run"])
    result.findings.sort(key=lambda one: (not one.certain, judged.index(result.runs_with(one)[0])))
    complete = [
        configuration_of(run.result.analysis.run, run.name)
        for run in ran
        if run.result and run.result.saw_everything
    ]
    return compare_with_baseline(result, complete)


def by_text(said: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Turns pairs of a run's name and a text into the names that go with each text."""
    names = defaultdict(list)
    for name, text in dict.fromkeys(said):
        names[text].append(name)
    return names


def _combine(analyses: list[Analysis]) -> Analysis:
    """The conflicts and the coverage of all. What is pending stays with each run."""
    parts = [analysis.coverage for analysis in analyses]
    coverage = Coverage(
        events=sum(part.events for part in parts),
        graph_launches=sum(part.graph_launches for part in parts),
        queued_operations=sum(part.queued_operations for part in parts),
        queues={queue for part in parts for queue in part.queues},
        gaps=list(dict.fromkeys(gap for part in parts for gap in part.gaps)),
        layers=list(dict.fromkeys(layer for part in parts for layer in part.layers)),
    )
    return Analysis(
        _in_common([analysis.run for analysis in analyses]),
        coverage,
        conflicts=list(chain.from_iterable(analysis.conflicts for analysis in analyses)),
        running=any(analysis.running for analysis in analyses),
    )


def _in_common(runs: list[Run]) -> Run:
    values = {field.name: {getattr(run, field.name) for run in runs} for field in fields(Run)}
    return replace(_NO_RUN, **{name: seen.pop() for name, seen in values.items() if len(seen) == 1})
