"""Tests whether each finding changes the program's result.

Two ordinary runs show what in the output is stable. Then, for each finding, one run holds the
earlier operation back until after the later one, and another does the same with the missing wait.

Operations are picked by their number, so the program must make the same calls each time. If it does
not, all of the device's work is held. Only the first process with the finding is held.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....sanitizer.analysis.analyser import analyse
from ....sanitizer.analysis.occurrences import Occurrences, RacingPair
from ....sanitizer.findings.grouping import GroupedFinding
from ....sanitizer.gate.verdict import Gate, Result, judge
from ....tracer.launch.holds import HoldPlan
from ....tracer.trace.reader import open_trace
from .outputs import Change, RunOutput, changed_facts, describe_changes, stable_facts
from .runner import ProgramRunner

_SLOWDOWN = 10
_SAME = "the answers were the same"
_SAME_OUTPUT = "nothing that is stable in the output changed"


@dataclass
class Trial:
    finding: GroupedFinding
    held: int
    """How many operations were held back; 0 if it was all of a device's."""
    exposed: list[str]
    """The other findings that the same hold lets happen."""
    failure: str = ""
    changes: list[Change] = field(default_factory=list)
    same_as: str = ""
    """An earlier finding that made just these changes."""
    doubt: str = ""
    """Why it is not confirmed."""

    @property
    def confirmed(self) -> bool:
        return not self.doubt


class Experiment:
    def __init__(self, runner: ProgramRunner, gate: Gate, trace: Path | None) -> None:
        self._runner = runner
        self._progress = progress = runner.progress
        self._occurrences = Occurrences()
        progress.say("running the program to find its hazards")
        self.usual = [runner.first_run(trace)]
        self.log = runner.log()
        with open_trace(trace or runner.trace) as opened:
            self.result: Result = judge(analyse(opened, progress, self._occurrences), gate)
            self._occurrences.read(opened)
        progress.end()
        self.repeats_its_calls = True
        self.has_stable_output = True

    def wanted(self) -> list[GroupedFinding]:
        """The findings that fail the gate, or would if they were certain."""
        gate = self.result.gate
        return [one for one in self.result.findings if gate.fails(replace(one, certain=True))]

    def trials(self) -> Iterator[Trial]:
        wanted = self.wanted()
        if wanted:
            self._learn_what_is_stable()
        seen: dict[tuple[Change, ...], str] = {}
        for number, finding in enumerate(wanted, start=1):
            trial = self._try(finding, f"finding {number} of {len(wanted)}, {finding.name}")
            if trial.changes:
                trial.same_as = seen.get(tuple(trial.changes), "")
                seen.setdefault(tuple(trial.changes), finding.name)
            yield trial

    def _learn_what_is_stable(self) -> None:
        self._progress.say("running it again, to learn what in its output is stable")
        self.usual.append(self._runner.run())
        again = Occurrences()
        with open_trace(self._runner.trace) as opened:
            again.read(opened)
        self.repeats_its_calls = again.calls_in_order() == self._occurrences.calls_in_order()
        self.has_stable_output = bool(stable_facts(self.usual))

    def _try(self, finding: GroupedFinding, step: str) -> Trial:
        plan = self._plan(finding)
        trial = Trial(finding, len(plan.until_call), self._exposed_with(finding))
        self._progress.say(f"{step}: holding the earlier operation back")
        held = self._run(plan)
        if not self._fails_anew(held) and not changed_facts(self.usual, [held]):
            trial.doubt = _SAME if held.answers else _SAME_OUTPUT
            return trial
        self._progress.say(f"{step}: the same, with the wait")
        cured = self._run(plan, wait_after=finding.fingerprint)
        if self._fails_anew(cured):
            trial.doubt = f"with the wait too, {cured.failure}"
        elif not self._fails_anew(held):
            self._compare(trial, plan, held, cured)
        elif self._fails_anew(self._run(plan)):
            trial.failure = held.failure
        else:
            trial.doubt = f"{held.failure}, but not when it was tried again"
        return trial

    def _run(self, plan: HoldPlan, wait_after: str = "") -> RunOutput:
        """Runs it with a time limit, since a race can send a program into an endless loop."""
        seconds = _SLOWDOWN * max(one.seconds for one in self.usual) + self._runner.patience
        return self._runner.run(plan, wait_after, time_limit=seconds)

    def _compare(self, trial: Trial, plan: HoldPlan, held: RunOutput, cured: RunOutput) -> None:
        """Printed output has noise that three runs can agree on by chance, so it must recur."""
        usual = [*self.usual, cured]
        changed = changed_facts(usual, [held])
        if changed and not held.answers:
            changed = changed_facts(usual, [held, self._run(plan)])
        trial.changes = describe_changes(max(usual, key=lambda one: len(one.facts)), held, changed)
        if not changed:
            trial.doubt = "what differed also differs with the wait, or did not differ again"

    def _fails_anew(self, output: RunOutput) -> bool:
        return output.failure not in ("", *(one.failure for one in self.usual))

    def _occurrences_of(self, finding: GroupedFinding) -> list[RacingPair]:
        return self._occurrences.of(finding.kind, self.result.conflicts[finding.fingerprint])

    def _plan(self, finding: GroupedFinding) -> HoldPlan:
        occurrences = self._occurrences_of(finding)
        process = sorted(self._occurrences.calls).index(occurrences[0].earlier.process) + 1
        if self.repeats_its_calls:
            return HoldPlan(
                process, {one.earlier.submissions: one.later.calls + 1 for one in occurrences}
            )
        queues = {one.earlier.queue for one in self.result.conflicts[finding.fingerprint]}
        devices = {int(re.sub(r"\D", "", queue.device) or 0) for queue in queues if queue}
        return HoldPlan(process, devices=dict.fromkeys(devices, occurrences[0].earlier.submissions))

    def _exposed_with(self, finding: GroupedFinding) -> list[str]:
        until = {one.earlier: one.later.calls for one in self._occurrences_of(finding)}
        return [
            other.name
            for other in self.result.findings
            if other is not finding
            and any(
                one.later.calls <= until.get(one.earlier, -1) for one in self._occurrences_of(other)
            )
        ]
