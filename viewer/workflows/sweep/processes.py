"""Runs `hazard-trace run` from several threads, and leaves no process behind."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ....tracer.process_tree import descendants, send_signal
from ....tracer.symbols.source_lines import SHARED_LINES
from .plan import Invocation

_RUN = (sys.executable, "-P", "-m", "hazard_trace.viewer", "run", "--check", "--timeout=99999999")
"""The only time limit is ours, which also covers a program that has no workload."""
_SETTINGS = ("LLAMA_ARG_", "LLAMA_GRAPH_REUSE_DISABLE")
"""Variables that would make a configuration something other than its name says."""
_SAVING_SECONDS = 60


class RunEnding(NamedTuple):
    status: int
    """That of `hazard-trace run --check`."""
    output: str
    log: str
    """Its standard error, and the program's."""
    was_overdue: bool


class RunLauncher:
    """Each run has a session of its own, so one signal ends it with all that it has started."""

    def __init__(self) -> None:
        self._running: set[int] = set()
        self._is_closed = False
        self._lock = threading.Lock()

    def run(self, invocation: Invocation, trace: Path, time_limit: float) -> RunEnding:
        streams = trace.with_suffix(".out"), trace.with_suffix(".err")
        process = self._start(invocation, trace, *streams)
        try:
            if was_overdue := not _ends_within(process, time_limit):
                _kill_program(process)
        finally:
            with self._lock:
                self._running.remove(process.pid)
                _kill_group(process.pid)
        output, log = (file.read_text(errors="replace") for file in streams)
        return RunEnding(process.wait(), output, log, was_overdue)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for pid in self._running:
                _kill_group(pid)

    def _start(
        self, invocation: Invocation, trace: Path, output: Path, log: Path
    ) -> subprocess.Popen[bytes]:
        environment = {x: value for x, value in os.environ.items() if not x.startswith(_SETTINGS)}
        environment[SHARED_LINES] = str(trace.parent)
        with self._lock, output.open("wb") as stdout, log.open("wb") as stderr:
            if self._is_closed:
                raise InterruptedError
            process = subprocess.Popen(
                [*_RUN, f"--output={trace}", *invocation.arguments],
                env=environment | dict(one.split("=") for one in invocation.variables),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            self._running.add(process.pid)
        return process


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _kill_program(recording: subprocess.Popen[bytes]) -> None:
    """Spares its recording, so that the trace says what the program was waiting for."""
    for _ in range(_SAVING_SECONDS):  # The program may not have started yet.
        send_signal(descendants(recording.pid)[1:], signal.SIGKILL)
        if _ends_within(recording, 1):
            return


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
