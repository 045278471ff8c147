"""Chooses where the self-test runs, and runs it."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from importlib.metadata import PackageNotFoundError, version
from queue import LifoQueue
from typing import Any

from ...sanitizer.runtime_rules import RULES
from ...tracer.doctor.child import NoAnswer, ask
from ...tracer.doctor.gpus import BINDINGS, list_cuda_gpus, list_hip_gpus
from ...tracer.errors import HazardTraceError
from ...tracer.progress import Progress
from .pair import Pair
from .program import pairs_for
from .results import Driver, Result, Section, SelfTest, Target, Verdict
from .rig import Seen
from .worker import RunError, Worker

_GPU_LISTS = {"cuda": list_cuda_gpus, "hip": list_hip_gpus}
_RELEASES = {"cuda": "cuda-bindings", "hip": "hip-python"}
_MAX_HANGS = 3
_MAX_WORKERS = 8


def run_self_test(
    standin: str | None, rules: Collection[str], timeout: float, progress: Progress
) -> SelfTest:
    """`timeout` is for each run of a program."""
    for rule in rules:
        if rule not in RULES:
            raise HazardTraceError(f"there is no rule {rule}; choose from {', '.join(RULES)}")
    absent: dict[str, str] = {}
    if standin:
        runtime = standin.partition("-")[0]
        _require_a_binding([runtime])
        targets = [Target(runtime, standin)]
    else:
        installed = _require_a_binding(BINDINGS)
        absent = {one: why for one in BINDINGS if (why := _absence(one, installed, timeout))}
        targets = [Target(one) for one in installed if one not in absent]
        targets = targets or [Target(one, standin=one) for one in installed]
    return SelfTest([_Runner(one, timeout).run(rules, progress) for one in targets], absent)


def _release(runtime: str) -> str | None:
    with suppress(PackageNotFoundError):
        return f"{_RELEASES[runtime]} {version(_RELEASES[runtime])}"
    return None


def _require_a_binding(runtimes: Collection[str]) -> list[str]:
    if installed := list(filter(_release, runtimes)):
        return installed
    hints = ", or ".join(f"pip install {BINDINGS[one].distribution}" for one in runtimes)
    raise HazardTraceError(f"the self-test needs a Python binding beside hazard-trace: {hints}")


def _absence(runtime: str, installed: list[str], timeout: float) -> str | None:
    """Why there is no GPU to test. A driver that fails is not absent, and is reported later."""
    if runtime not in installed:
        return f"to test them, pip install {BINDINGS[runtime].distribution}"
    gpus = ask(_GPU_LISTS[runtime], timeout=timeout)
    if isinstance(gpus, NoAnswer):
        return gpus.reason if gpus.reason.startswith(BINDINGS[runtime].no_library) else None
    return None if gpus else "the driver finds none"


class _Runner:
    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._section = Section(target, _release(target.runtime) or "")
        # A real GPU may admit one process at a time.
        count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if target.standin else 1
        self._workers = [Worker(timeout) for _ in range(count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        self._hangs: list[Pair] = []

    def run(self, rules: Collection[str], progress: Progress) -> Section:
        section, step = self._section, f"testing {self._target.runtime.upper()}"
        pairs = enumerate(pairs_for(self._target.runtime))
        chosen = [(number, pair) for number, pair in pairs if not rules or pair.rule in rules]
        progress.advance(step, 0, len(chosen))
        with ExitStack() as stack:
            for worker in self._workers:
                self._idle.put(stack.enter_context(closing(worker)))
            try:
                (section.driver_version, section.devices), _ = self._record("describe")
            except RunError as error:
                section.failure = error.reason
                return section
            pool = stack.enter_context(ThreadPoolExecutor(len(self._workers)))
            for result in pool.map(lambda numbered: self._test(*numbered), chosen):
                section.results.append(result)
                progress.advance(step, len(section.results), len(chosen))
        return section

    def _record(self, *arguments: str) -> Any:
        worker = self._idle.get()
        try:
            return worker.run(self._target.standin, self._target.runtime, *arguments)
        finally:
            self._idle.put(worker)

    def _test(self, number: int, pair: Pair) -> Result:
        if pair.devices > len(self._section.devices):
            return Result(pair)
        if len(self._hangs) >= _MAX_HANGS:
            return Result(pair, failure=f"not started, after {_MAX_HANGS} pairs did not end")
        try:
            racy, fixed = (self._record(one, str(number))[1] for one in ("racy", "fixed"))
            # This takes a run of its own: the recorder does not watch memory behind a hold.
            seen, _ = self._record("observe", str(number))
        except RunError as error:
            if error.hung:
                self._hangs.append(pair)
            return Result(pair, failure=error.reason)
        driver = Driver.from_runs(*(Seen(*one) for one in seen)) if seen else Driver.UNOBSERVED
        return Result(pair, Verdict(*racy), Verdict(*fixed), driver)
