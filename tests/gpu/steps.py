"""Runs steps in turn within a time limit, whatever becomes of each."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import IO, NoReturn

SKIPPED_STATUS = 77

_RESERVE = 0.025
"""The part of the time limit that is kept for each later step."""
_SECONDS_TO_DIE = 2
_LONGEST_OUTPUT = 20_000


class Status(StrEnum):
    NOT_RUN = "not run"
    RUNNING = "running"
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "FAILED"
    CRASHED = "CRASHED"
    TIMED_OUT = "TIMED OUT"
    INTERRUPTED = "interrupted"

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILED, Status.CRASHED, Status.TIMED_OUT)


@dataclass
class Step:
    name: str
    command: Sequence[str | Path]
    folder: Path
    share: float
    """The largest part of the time limit that it may take."""
    runs_on_gpu: bool = False
    status: Status = Status.NOT_RUN
    seconds: float = 0
    output: str = ""


def skip(reason: str) -> NoReturn:
    """Ends a step's process as one that could not run. The reason says what to do about it."""
    print(reason)
    sys.exit(SKIPPED_STATUS)


class Runner:
    def __init__(self, time_limit: float, on_change: Callable[[list[Step]], None]) -> None:
        self.steps: list[Step] = []
        self._time_limit = time_limit
        self._deadline = time.monotonic() + time_limit
        self._on_change = on_change

    def run(self, *steps: Step) -> None:
        self.steps += steps
        for number, step in enumerate(steps, start=1):
            left = self._deadline - time.monotonic()
            if left <= 0:
                step.output = "no time was left; TIME_LIMIT=SECONDS allows more"
                continue
            later = len(steps) - number
            spare = max(left - later * _RESERVE * self._time_limit, left / (later + 1))
            self._run(step, min(step.share * self._time_limit, spare))
        self._on_change(self.steps)

    def _run(self, step: Step, limit: float) -> None:
        step.status, started = Status.RUNNING, time.monotonic()
        self._on_change(self.steps)
        # A pipe would stay open for as long as a process is stuck in the driver.
        with tempfile.TemporaryFile() as log:
            step.status, last_line = Status.INTERRUPTED, ""
            try:
                step.status, last_line = _run_command(step, log, limit)
            finally:
                step.seconds = time.monotonic() - started
                step.output = f"{_abridged(log)}\n{last_line}".strip("\n")
                self._on_change(self.steps)


def _run_command(step: Step, log: IO[bytes], limit: float) -> tuple[Status, str]:
    """Returns how it ended, and a line on that if the step could not say so itself."""
    try:
        process = subprocess.Popen(
            step.command,
            cwd=step.folder,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return Status.FAILED, f"it could not be started: {error}"
    try:
        status = process.wait(limit)
    except subprocess.TimeoutExpired:
        return Status.TIMED_OUT, f"killed after {limit:.0f} s; TIME_LIMIT=SECONDS allows more"
    finally:
        _end_group(process)
    if status < 0:
        return Status.CRASHED, f"ended by signal {-status} ({signal.strsignal(-status)})"
    return {0: Status.PASSED, SKIPPED_STATUS: Status.SKIPPED}.get(status, Status.FAILED), ""


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(_SECONDS_TO_DIE)


def _abridged(log: IO[bytes]) -> str:
    """Its beginning and its end, if it is long."""
    size, half = log.seek(0, os.SEEK_END), _LONGEST_OUTPUT // 2
    log.seek(0)
    if size <= _LONGEST_OUTPUT:
        return log.read().decode(errors="replace").rstrip()
    # Whole lines only: a part of a private name would not be recognised.
    head = log.read(half).rpartition(b"\n")[0]
    log.seek(size - half)
    tail = log.read(half).partition(b"\n")[2]
    return (head + b"\n[...]\n" + tail).decode(errors="replace").rstrip()
