"""What a report says of configurations: that of its one run, or of each of several."""

from collections.abc import Iterator

from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.several import by_text
from ...sanitizer.gate.verdict import NamedRun, Result
from ...tracer.trace.events import Run
from ..console.plain import counted
from . import wording

COMMAND = "command"
"""The label of a line that is to be pasted into a shell, and so is never wrapped."""
_BRIEF_NAMES = 8


def describe_configuration(run: Run) -> str:
    command = " ".join([*run.environment.split(), run.command])
    device = wording.describe_simulation(run.simulation) if run.simulation else "no simulation"
    return f"{command}; {device}"


def describe_scope(result: Result) -> str:
    """What the verdict is about."""
    if not result.runs:
        return describe_configuration(result.analysis.run)
    tally = ", ".join(f"{len(names):,} {verdict}" for verdict, names in _by_verdict(result).items())
    return f"{counted(len(result.runs), 'configuration')}: {tally}"


def describe_run(run: NamedRun) -> str:
    about = describe_configuration(run.analysis.run) if run.analysis else run.reason
    return f"{run.name}: {about}"


def sighting_facts(finding: GroupedFinding, result: Result, full: bool) -> list[tuple[str, str]]:
    """Which of several runs show the finding, and how to see it again."""
    runs = result.runs_with(finding)
    if not runs:
        return []
    names = wording.abridge([run.name for run in runs], len(runs) if full else _BRIEF_NAMES)
    lines = [("seen in", names), ("trace", runs[0].trace or ""), (COMMAND, runs[0].command)]
    return [(label, text) for label, text in lines if text]


def verdict_facts(result: Result, full: bool) -> Iterator[tuple[str, str]]:
    """Each run's verdict. Many runs are only named, unless the report is full."""
    yield "Checked", describe_scope(result)
    ran = [run for run in result.runs if not run.skipped]
    if full or len(ran) <= _BRIEF_NAMES:
        yield from ((_label(run.verdict), describe_run(run)) for run in ran)
    else:
        for verdict, names in by_text((run.name, run.verdict) for run in ran).items():
            yield _label(verdict), ", ".join(names)
    skipped = by_text((run.name, run.reason) for run in result.runs if run.skipped)
    yield from (("Skipped", f"{', '.join(names)}: {why}") for why, names in skipped.items())


def _by_verdict(result: Result) -> dict[str, list[str]]:
    return dict(sorted(by_text((run.name, run.verdict) for run in result.runs).items()))


def _label(verdict: str) -> str:
    return "Doubtful" if verdict == "inconclusive" else verdict.capitalize()
