"""Runs a build's configurations on all cores, and analyses their traces."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from ....sanitizer.analysis.analyser import analyse_file
from ....sanitizer.gate.verdict import NamedRun
from ....tracer.errors import HazardTraceError
from ....tracer.privacy import scrub
from ....tracer.progress import Progress
from ....tracer.trace.events import describe_exit
from ...exit_codes import FOR_VERDICT
from .build import LlamaBuild, NotOfferedError, OfferedOptions
from .folder import SweepFolder
from .plan import Invocation, PlannedRun, as_argument, invocation_of
from .processes import RunEnding, RunLauncher
from .table import ARCHITECTURES, REFUSALS, Scenario

_USUAL_SECONDS = 120
_LONG_SECONDS = 1800
_MOST_AT_ONCE = 16
"""A container sees all of its machine's cores, though its quota may be that of only a few."""


@dataclass
class Sweep:
    build: LlamaBuild
    folder: SweepFolder
    scratch: Path
    gate_arguments: Sequence[str]
    """They go into the commands that repeat the runs."""
    timeout: int | None
    progress: Progress
    _launcher: RunLauncher = field(default_factory=RunLauncher)
    _helps: dict[str, RunEnding] = field(default_factory=dict)
    _invocations: dict[PlannedRun, Invocation] = field(default_factory=dict)

    def describe(self, plan: Sequence[PlannedRun]) -> list[NamedRun]:
        """Each configuration's command, or why it is skipped. It runs only --help."""
        self.progress.advance("Asking the build for its options", 0, 0)
        return [self._describe(run) for run in plan]

    def run(self, plan: Sequence[PlannedRun]) -> list[NamedRun]:
        runs = dict(zip(plan, self.describe(plan), strict=True))
        self.progress.advance("Making the models", 0, 0)
        arguments = {word for one in self._invocations.values() for word in one.arguments}
        self.folder.write_inputs(arguments, self.scratch)
        # The longest start first. A user's model may need all the memory, so it runs alone.
        ready = sorted(self._invocations, key=lambda run: run.scenario.program != ARCHITECTURES)
        at_once = min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)
        with ThreadPoolExecutor(at_once) as pool, closing(self._launcher):
            small = {pool.submit(self._record, x, runs[x]): x for x in ready if not x.user_model}
            outcomes = chain(
                ((small[future], future.result()) for future in as_completed(small)),
                ((run, self._record(run, runs[run])) for run in ready if run.user_model),
            )
            self.progress.advance("Sweeping", 0, len(ready), "configurations")
            for done, (run, outcome) in enumerate(outcomes, start=1):
                runs[run] = outcome
                self.progress.advance("Sweeping", done, len(ready), "configurations")
        return list(runs.values())

    def _describe(self, run: PlannedRun) -> NamedRun:
        try:
            spell = self._speller(run.scenario.program)
            invocation = invocation_of(run, self.build, spell, self.folder.inputs)
        except NotOfferedError as error:
            return NamedRun(run.name, "", reason=str(error), skipped=True)
        except HazardTraceError as error:
            return NamedRun(run.name, "", reason=str(error))
        self._invocations[run] = invocation
        return NamedRun(run.name, invocation.shell_line(self.gate_arguments))

    def _speller(self, program: str) -> Callable[[str], str]:
        # Older builds of the test ignore what they do not know, and would run whole for --help.
        if program == ARCHITECTURES or program not in self.build.programs:
            return str
        if program not in self._helps:
            path = as_argument(self.build.programs[program])
            asking = Invocation([], ["--simulate", "discrete", "--", path, "--help"])
            seconds = self.timeout or _USUAL_SECONDS
            self._helps[program] = self._launcher.run(asking, self.scratch / "help.db", seconds)
        options = OfferedOptions(program, self._helps[program].output)
        if "-m" not in options.entries:
            raise HazardTraceError(
                f"{program} --help lists no options: {_complaint(self._helps[program].log)}"
            )
        return options.spell

    def _record(self, run: PlannedRun, described: NamedRun) -> NamedRun:
        is_long = run.user_model or run.scenario.program == ARCHITECTURES
        seconds = self.timeout or (_LONG_SECONDS if is_long else _USUAL_SECONDS)
        draft, trace = self.scratch / f"{run.name}.db", self.folder.trace(run.name)
        ending = self._launcher.run(self._invocations[run], draft, seconds)
        if ending.status not in FOR_VERDICT.values():
            last_words = scrub(ending.log.strip().rpartition("\n")[2])
            reason = f"its recording {describe_exit(ending.status)}: {last_words}"
            return replace(described, reason=reason)
        analysis = analyse_file(draft)
        has_failed = analysis.run.failed or analysis.run.workload_failure
        if has_failed and (refusal := _refusal_in(ending.log, run.scenario)):
            return NamedRun(run.name, "", reason=refusal, skipped=True)
        if ending.was_overdue:
            failure = f"it did not end in {seconds} s; --timeout allows it longer"
            analysis.run = replace(analysis.run, workload_failure=failure)
        self.folder.keep(draft, trace)
        return replace(described, trace=str(trace), analysis=analysis)


def _complaint(log: str) -> str:
    """The first line that the program wrote, or else that of its recording's summary."""
    lines = [line for line in log.splitlines() if line and "hazard-trace collect" not in line]
    return scrub(next(iter(lines), "it printed nothing"))


def _refusal_in(log: str, scenario: Scenario) -> str | None:
    needs = f"{scenario.model} {scenario.options}"
    return next((x.reason for x in REFUSALS if re.search(x.need, needs) and x.words in log), None)
