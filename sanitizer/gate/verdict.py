"""Applies suppressions to an analysis, and gives the verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import BLIND_KINDS, Gap, GapKind, Run, describe_exit
from ..analysis.result import Analysis
from ..core.conflict import Conflict
from ..core.ranges.overlaps import Kind
from ..findings.grouping import FindingGroups, GroupedFinding
from .baseline import Baseline, BaselineEntry, load_baseline
from .configuration import Configuration, configuration_of
from .mistakes import suggest
from .suppression_files import load_suppressions, shipped_sets
from .suppressions import Suppression

POSSIBLE = "possible"
SKIPPED = "skipped"


class Verdict(StrEnum):
    CLEAN = "clean"
    HAZARDS = "hazards"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Gate:
    fail_on: tuple[str, ...] = ()
    """Kinds narrow what fails, and "possible" widens it."""
    suppressions: tuple[Suppression, ...] = ()
    baseline: Baseline | None = None
    allowed_gaps: tuple[str, ...] = ()
    """The kinds of blind gap that do not rule out a clean verdict."""

    def is_known(self, finding: GroupedFinding) -> bool:
        return self.baseline is not None and self.baseline.holds(finding)

    def fails(self, finding: GroupedFinding) -> bool:
        kinds = set(self.fail_on) - {POSSIBLE}
        sure_enough = finding.certain or POSSIBLE in self.fail_on
        return sure_enough and (not kinds or finding.kind in kinds) and not self.is_known(finding)


def load_gate(
    fail_on: Sequence[str] = (),
    suppressions: Iterable[str] = (),
    baseline: str | None = None,
    allow_gap: Sequence[str] = (),
) -> Gate:
    for words, choices, problem in (
        (fail_on, [*Kind, POSSIBLE], "cannot fail on"),
        (allow_gap, BLIND_KINDS, "no kind of blind gap is"),
    ):
        for word in words:
            if word not in choices:
                raise HazardTraceError(f"{problem} {word!r}; {suggest(word, choices)}")
    return Gate(
        tuple(fail_on),
        tuple(entry for name in dict.fromkeys(suppressions) for entry in load_suppressions(name)),
        None if baseline is None else load_baseline(baseline),
        tuple(allow_gap),
    )


@dataclass(frozen=True, eq=False)
class NamedRun:
    """One of several runs that have a verdict together."""

    name: str
    command: str
    """The shell line that repeats it. Empty if that is not known."""
    trace: str | None = None
    analysis: Analysis | None = None
    reason: str = ""
    """Why it has no analysis: it was skipped, or else it failed."""
    skipped: bool = False
    result: "Result | None" = None
    """Of its analysis alone. `judge_runs` fills it in."""

    @property
    def reasons(self) -> list[str]:
        """Its doubts, or why it has no result."""
        return self.result.doubts if self.result else [self.reason]

    @property
    def verdict(self) -> str:
        if self.result:
            return self.result.verdict
        return SKIPPED if self.skipped else Verdict.INCONCLUSIVE

    @cached_property
    def findings(self) -> dict[str, GroupedFinding]:
        """By their fingerprints."""
        return {one.fingerprint: one for one in self.result.findings} if self.result else {}


@dataclass(frozen=True)
class Result:
    analysis: Analysis
    gate: Gate
    findings: list[GroupedFinding]
    suppressed: dict[Suppression, int]
    """How many conflicts each entry accepted; 0 for an unused one."""
    matching_sets: dict[str, int]
    """The shipped sets that were not named, with how many findings each would accept."""
    doubts: list[str]
    """Why the run cannot show that the program is clean."""
    conflicts: dict[str, list[Conflict]]
    """Those of each finding, by its fingerprint."""
    accepted: int
    """How many findings the suppressions have taken away whole."""
    fixed: list[BaselineEntry] = field(default_factory=list)
    """The baseline's findings that are gone from all the configurations that had them."""
    not_retested: list[BaselineEntry] = field(default_factory=list)
    """Those that are absent, but only from other configurations or from incomplete runs."""
    runs: list[NamedRun] = field(default_factory=list)
    """Empty if the result is simply that of one trace."""

    def runs_with(self, finding: GroupedFinding) -> list[NamedRun]:
        """The runs that show it. The first is the one that its example is from."""
        key = finding.fingerprint
        runs = [run for run in self.runs if key in run.findings]
        return sorted(runs, key=lambda run: not run.findings[key].certain)

    @property
    def allowed_gaps(self) -> list[Gap]:
        """The blind gaps that the gate lets pass."""
        gaps = self.analysis.coverage.gaps
        return [gap for gap in gaps if gap.is_blind and gap.kind in self.gate.allowed_gaps]

    @property
    def allowed_kinds(self) -> list[str]:
        return list(dict.fromkeys(gap.kind for gap in self.allowed_gaps))

    @property
    def saw_everything(self) -> bool:
        """Whether a finding that the run lacks is gone. An allowed gap can still hide one."""
        return not self.doubts and not self.allowed_gaps

    @property
    def failing(self) -> list[GroupedFinding]:
        return [finding for finding in self.findings if self.gate.fails(finding)]

    @property
    def verdict(self) -> Verdict:
        if self.failing:
            return Verdict.HAZARDS
        return Verdict.INCONCLUSIVE if self.doubts else Verdict.CLEAN


def judge(analysis: Analysis, gate: Gate) -> Result:
    result = apply_gate(analysis, gate)
    complete = [configuration_of(analysis.run)] if result.saw_everything else []
    return compare_with_baseline(result, complete)


def apply_gate(analysis: Analysis, gate: Gate) -> Result:
    """The result, but for what it says of the findings that only the baseline has."""
    groups, suppressed = _group(analysis.conflicts, gate.suppressions)
    findings = groups.sorted()
    matching_sets = {}
    for name in set(shipped_sets()) - {entry.source for entry in gate.suppressions}:
        fewer, _ = _group(analysis.conflicts, [*gate.suppressions, *load_suppressions(name)])
        counts = {one.fingerprint: one.count for one in fewer.sorted()}
        if matched := sum(counts.get(one.fingerprint) != one.count for one in findings):
            matching_sets[name] = matched
    doubts, conflicts = _doubts(analysis, gate), dict(groups.conflicts)
    unsuppressed = findings_of(analysis.conflicts, Gate()) if any(suppressed.values()) else findings
    accepted = len(unsuppressed) - len(findings)
    return Result(analysis, gate, findings, suppressed, matching_sets, doubts, conflicts, accepted)


def compare_with_baseline(result: Result, complete: list[Configuration]) -> Result:
    """Adds what has been fixed, given the configurations in which nothing can have been missed."""
    if result.gate.baseline is None:
        return result
    # A finding that is merely suppressed has not been fixed.
    present = {name for one in findings_of(result.analysis.conflicts, Gate()) for name in one.names}
    absent = [one for one in result.gate.baseline.findings.values() if one.key not in present]
    return replace(
        result,
        fixed=[one for one in absent if one.is_retested_by(complete)],
        not_retested=[one for one in absent if not one.is_retested_by(complete)],
    )


def findings_of(conflicts: list[Conflict], gate: Gate) -> list[GroupedFinding]:
    return _group(conflicts, gate.suppressions)[0].sorted()


def _group(
    conflicts: list[Conflict], suppressions: Sequence[Suppression]
) -> tuple[FindingGroups, dict[Suppression, int]]:
    """What the entries leave, and how many conflicts each accepts."""
    groups, accepted = FindingGroups(), dict.fromkeys(suppressions, 0)
    for conflict in conflicts:
        for kind in dict.fromkeys(one.kind for one in conflict.overlaps):
            remaining = overlaps = [one for one in conflict.overlaps if one.kind is kind]
            for entry in (one for one in suppressions if one.matches_conflict(conflict, kind)):
                if any(map(entry.matches_overlap, overlaps)):
                    accepted[entry] += conflict.count
                    remaining = [one for one in remaining if not entry.matches_overlap(one)]
            if remaining:
                groups.add(conflict, kind, remaining)
    return groups, accepted


def _doubts(analysis: Analysis, gate: Gate) -> list[str]:
    coverage = analysis.coverage
    blind = [gap for gap in coverage.gaps if gap.is_blind and gap.kind not in gate.allowed_gaps]
    # A ggml that cannot be hooked comes first, since the other doubts tend to follow from that.
    doubts = [gap.detail for gap in blind if gap.kind == GapKind.LAYOUT]
    doubts += ["the program is still running"] if analysis.running else _failures(analysis.run)
    doubts += [gap.detail for gap in blind if gap.kind != GapKind.LAYOUT]
    if not coverage.queued_operations:
        hint = "; on a machine with no GPU, add --simulate integrated"
        ran_on_host = coverage.events and not analysis.run.simulation
        cause = f": ggml ran on the CPU only{hint}" if ran_on_host else ""
        doubts.append(f"no asynchronous work was observed{cause}")
    doubts += [
        f"the recording of {program} was cut short with work pending"
        for program in analysis.cut_short
    ]
    if not analysis.running:
        doubts += dict.fromkeys(
            f"{one.process.program} ended in a wait for {one.queue.name} that never returned"
            for one in analysis.pending
            if one.host_waiting and one.process.program not in analysis.cut_short
        )
    return doubts


def _failures(run: Run) -> list[str]:
    failures = []
    if run.exit_status is None:
        failures.append("the end of the program was not seen")
    elif run.exit_status != 0 and not run.told_to_stop:
        failures.append(f"the program {describe_exit(run.exit_status)}")
    if run.workload_failure:
        failures.append(f"the workload failed: {run.workload_failure}")
    return failures
