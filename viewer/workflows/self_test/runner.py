"""Chooses where the self-test runs, and runs it."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from queue import LifoQueue
from typing import Any

from ....sanitizer.rules.cuda_hip_table import RULES
from ....tracer.doctor.child import ask
from ....tracer.errors import HazardTraceError
from ....tracer.progress import Progress
from .bindings import GPUS, absence_of
from .program import pairs_for
from .results import PairResult, RunError, RunVerdict, Section, SelfTest, Target
from .worker import Worker

_MAX_HANGS = 3
_MAX_WORKERS = 8
_GROUP_SIZE = 7
"""So many pairs share a process where they can, since a driver may take seconds to start."""


def run_self_test(
    standin: str | None, rules: Collection[str], timeout: float, progress: Progress
) -> SelfTest:
    """Tests the rules, or all, on each runtime. `timeout` is for each run of a program."""
    for rule in rules:
        if rule not in RULES:
            raise HazardTraceError(f"there is no rule {rule}; choose from {', '.join(RULES)}")
    absent: dict[str, str] = {}
    if standin:
        targets = [Target(standin.partition("-")[0], standin)]
    else:
        # A driver that gives no answer is not absent. Its section says how it fails.
        answers = {one: ask(absence_of, one, timeout=timeout) for one in GPUS}
        absent = {one: why for one, why in answers.items() if isinstance(why, str)}
        targets = [Target(one) for one in GPUS if one not in absent]
        targets = targets or [Target(one, standin=one) for one in GPUS]
    return SelfTest([_Runner(one, timeout).run(rules, progress) for one in targets], absent)


class _Runner:
    """Runs the pairs of one runtime, which go by their number in `pairs_for`."""

    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._pairs = pairs_for(target.runtime)
        self._section = Section(target)
        count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
        self._workers = [Worker(target, timeout) for _ in range(count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        self._failures: dict[int, RunError] = {}

    def run(self, rules: Collection[str], progress: Progress) -> Section:
        section, step = self._section, f"testing {self._target.runtime.upper()}"
        chosen = [at for at, pair in enumerate(self._pairs) if not rules or pair.rule in rules]
        groups = [chosen[at : at + _GROUP_SIZE] for at in range(0, len(chosen), _GROUP_SIZE)]
        progress.advance(step, 0, len(chosen))
        with ExitStack() as stack:
            for worker in self._workers:
                self._idle.put(stack.enter_context(closing(worker)))
            try:
                (section.driver_version, section.devices, is_shared), _ = self._record("describe")
            except RunError as error:
                section.failure = error.reason
                return section
            pool = stack.enter_context(ThreadPoolExecutor(len(self._workers) if is_shared else 1))
            for results in pool.map(self._test, groups):
                section.results += results
                progress.advance(step, len(section.results), len(chosen))
        return section

    def _test(self, group: list[int]) -> list[PairResult]:
        devices = len(self._section.devices)
        racy = self._alone("racy", [at for at in group if self._pairs[at].devices <= devices])
        fixed = self._together("fixed", list(racy))
        # This takes a run of its own: the recorder does not watch memory behind a hold.
        observed = self._together("observe", list(fixed))
        return [
            PairResult(self._pairs[at], racy[at][1], fixed[at][1], observed[at][0])
            if at in observed
            else self._without_verdicts(at)
            for at in group
        ]

    def _together(self, task: str, numbers: list[int]) -> dict[int, tuple[Any, RunVerdict]]:
        """As `_alone`, from one run if that ends and, for fixed programs, is clean."""
        if len(numbers) > 1 and not self._has_given_up():
            with suppress(RunError):
                answers, verdict = self._record(task, *numbers)
                if task != "fixed" or verdict.name == "clean":
                    return {at: (one, verdict) for at, one in zip(numbers, answers, strict=True)}
        return self._alone(task, numbers)

    def _alone(self, task: str, numbers: list[int]) -> dict[int, tuple[Any, RunVerdict]]:
        """The answer and the verdict of each pair whose run ends."""
        ended = {}
        for number in numbers:
            try:
                if self._has_given_up():
                    raise RunError(f"not started, after {_MAX_HANGS} pairs did not end")
                (answer,), verdict = self._record(task, number)
                ended[number] = answer, verdict
            except RunError as error:
                self._failures[number] = error
        return ended

    def _record(self, task: str, *numbers: int) -> tuple[Any, RunVerdict]:
        worker = self._idle.get()
        try:
            return worker.run(task, *map(str, numbers))
        finally:
            self._idle.put(worker)

    def _without_verdicts(self, number: int) -> PairResult:
        pair, error = self._pairs[number], self._failures.get(number)
        if error is None:
            return PairResult(pair, needs=f"{pair.devices} GPUs")
        if error.old_driver:
            return PairResult(pair, needs="a newer driver")
        return PairResult(pair, failure=error.reason)

    def _has_given_up(self) -> bool:
        return sum(error.hung for error in list(self._failures.values())) >= _MAX_HANGS
