"""The step that records the racy and fixed pairs of some programs. Usage: pairs PROGRAM..."""

import subprocess
import sys
import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from .build import absence_of
from .pair_list import PAIRS_OF, Pair
from .recording import NoTraceError, Recording, open_target, record
from .steps import SKIPPED_STATUS, skip
from .target import Target

_MOST_EVIDENCE = 4
_UNRECORDED_SECONDS = 20
# A program that checks its result has warmed up by its first wait for the device.
_ACCESSES = """
    SELECT event FROM access_log WHERE operation = ? AND event > ? *
        (SELECT coalesce(min(event), 0) FROM event_log WHERE operation = 'device_synchronize')
"""


class Case(NamedTuple):
    """One run of a pair's racy or fixed program."""

    program: str
    pair: Pair
    fixed: bool
    options: tuple[str, ...] = ()
    allow_gap: tuple[str, ...] = ()

    @property
    def command(self) -> list[str]:
        return [f"./{self.program}", self.pair.name, *["fixed"] * self.fixed]

    @property
    def label(self) -> str:
        variant = "fixed" if self.fixed else "racy"
        return " ".join([self.program, self.pair.name, variant, *self.options])


class Outcome(NamedTuple):
    summary: str
    faults: Sequence[str] = ()
    recording: Recording | None = None
    """None if it was skipped, or there is no trace."""


def racy_and_fixed(program: str, pairs: Sequence[Pair], *options: str) -> list[Case]:
    return [Case(program, pair, fixed, options) for pair in pairs for fixed in (False, True)]


def built(*programs: str) -> list[str]:
    """Those that are there. With none, the step is skipped."""
    found = [program for program in programs if not absence_of(program)]
    return found or skip(absence_of(programs[0]) or "")


def try_case(target: Target, case: Case, must_be_clean: bool = False) -> Outcome:
    name = case.label.replace(" ", "_")
    try:
        recording = record(target, name, case.command, case.options, case.allow_gap)
    except NoTraceError as error:
        return Outcome("no trace", [str(error)])
    if recording.status == SKIPPED_STATUS:
        return Outcome(recording.output)
    judge = _faults_of_correct if case.fixed or must_be_clean else _faults_of_racy
    faults = [*_faults_of_run(recording), *judge(target, case, recording)]
    if faults and not target.standin:
        faults.append(f"without the recorder: {_unrecorded(case)}")
    result = f"; result {recording.output}" if _has_result(target, case.pair) else ""
    return Outcome(recording.report.verdict + result, faults, recording)


def _has_result(target: Target, pair: Pair) -> bool:
    return pair.checks_result and not target.standin


def _faults_of_run(recording: Recording) -> Iterator[str]:
    if recording.status is None:
        yield "it hung"
    elif recording.status != 0:
        yield f"it exited with status {recording.status}"


def _faults_of_racy(target: Target, case: Case, recording: Recording) -> Iterator[str]:
    pair = case.pair
    certainties = [
        one.certainty
        for one in recording.report.findings
        if (one.kind, one.earlier.operation) == (pair.kind, pair.earlier)
    ]
    if not certainties:
        yield f"a {pair.kind} after a {pair.earlier} was not found"
    elif _is_read_from_ptx(target, case) and "certain" not in certainties:
        yield "the kernel has PTX, so its finding should be certain"


def _is_read_from_ptx(target: Target, case: Case) -> bool:
    """A static cudart may load its kernels through calls that are not seen."""
    is_of_kernel = case.pair.earlier == "kernel_launch"
    return is_of_kernel and target.runtime == "cuda" and case.program != "static"


def _faults_of_correct(target: Target, case: Case, recording: Recording) -> Iterator[str]:
    pair = case.pair
    if recording.report.verdict != "clean":
        yield "the verdict should be clean"
    if not recording.query(_ACCESSES, pair.earlier, pair.checks_result):
        yield f"its {pair.earlier} was not observed"
    if _has_result(target, pair) and recording.output != "right":
        yield "its result should be right"


def _unrecorded(case: Case) -> str:
    """Tells whether the recorder is to blame."""
    with suppress(subprocess.TimeoutExpired):
        result = subprocess.run(
            case.command, capture_output=True, text=True, timeout=_UNRECORDED_SECONDS
        )
        return f"status {result.returncode} {result.stdout.strip()} {result.stderr.strip()}"
    return "it hung"


def show(case: Case, outcome: Outcome, with_evidence: bool = True) -> None:
    mark = "FAILED" if outcome.faults else "ok" if outcome.recording else "-"
    print(f"{mark:<6} {case.label:<48} {outcome.summary}")
    details = list(outcome.faults)
    if outcome.faults and outcome.recording:
        report = outcome.recording.report
        details += [outcome.recording.evidence()] if with_evidence else report.reasons
    for detail in details:
        print(textwrap.indent(detail, " " * 9))


def run_cases(target: Target, cases: Sequence[Case]) -> int:
    """Prints each as it ends, and returns the step's exit status."""
    failures = 0
    with ThreadPoolExecutor(target.processes) as pool:
        outcomes = pool.map(lambda case: try_case(target, case), cases)
        for case, outcome in zip(cases, outcomes, strict=True):
            show(case, outcome, with_evidence=failures < _MOST_EVIDENCE)
            failures += bool(outcome.faults)
    return int(failures > 0)


def main(*programs: str) -> int:
    found, target = built(*programs), open_target()
    if target.standin and found == ["static"]:
        skip("it was built, but a static cudart needs a real driver's private tables")
    cases = [case for program in found for case in racy_and_fixed(program, PAIRS_OF[program])]
    return run_cases(target, cases)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
