"""A process that records one run of the self-test's program after another.

Recording needs a main thread, and never returns if the program is stuck in the kernel. The process
is kept between runs because it has read the interpreter's symbols.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from ....sanitizer.api import check
from ....tracer.errors import HazardTraceError
from ....tracer.launch.setting import Setting, StandardStreams
from ....tracer.trace.events import Run, Simulation, describe_exit
from ....tracer.trace.reader import open_trace
from ....tracer.workloads.workload import OVERDUE
from ..record import record
from . import program
from .results import RunError, RunVerdict, Target

_SECONDS_AROUND_A_RUN = 10
_STANDIN_DEVICES = 2


class Worker:
    """The parent's end. The process starts at the first run, and anew if it had to be killed."""

    def __init__(self, target: Target, timeout: float) -> None:
        self._target, self._timeout = target, timeout
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, *arguments: str) -> tuple[Any, RunVerdict]:
        """Returns the program's answer, and the verdict on it."""
        process = self._process = self._process or self._start()
        try:
            self._connection.send((self._target, self._timeout, arguments))
            if not self._connection.poll(self._timeout + _SECONDS_AROUND_A_RUN):
                self.close()
                raise RunError("the program could not be stopped", hung=True)
            reply: tuple[Any, RunVerdict] | RunError = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            reply = RunError(f"the process that recorded it {describe_exit(process.returncode)}")
        if isinstance(reply, RunError):
            raise reply
        return reply

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with process, self._connection:
                process.kill()

    def _start(self) -> "subprocess.Popen[bytes]":
        # -P keeps the current folder's modules out.
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        self._connection, theirs = Pipe()
        with theirs:
            silent = subprocess.DEVNULL
            return subprocess.Popen(command, stdin=theirs.fileno(), stdout=silent, stderr=silent)


def serve() -> None:
    """The worker's own end. Its standard input is the connection."""
    parent: Connection[Any, Any] = Connection(sys.stdin.fileno())
    while request := parent.recv():
        try:
            parent.send(_record_program(*request))
        except RunError as error:
            parent.send(error)
        except (HazardTraceError, OSError) as error:
            parent.send(RunError(str(error)))


def _record_program(target: Target, timeout: float, arguments: list[str]) -> tuple[Any, RunVerdict]:
    # On the late schedule, work runs only when it is waited for: as if it were held.
    simulation = Simulation(target.standin, _STANDIN_DEVICES, "late", 0) if target.standin else None
    with tempfile.TemporaryDirectory(prefix="hazard-trace-") as folder:
        reply, errors, path = (Path(folder, name) for name in ("reply", "errors", "trace.db"))
        command = [sys.executable, "-P", "-m", program.__name__, str(reply), target.runtime]
        setting = Setting(
            streams=StandardStreams(Path(os.devnull), Path(os.devnull), errors), time_limit=timeout
        )
        record([*command, *arguments], path, simulation, setting=setting)
        with open_trace(path) as trace:
            answer = _answer_of(trace.run, reply, errors, timeout)
        # A driver may start a pair's callback before the host has begun to wait for it.
        report = check(path, fail_on="possible", allow_gap="callback")
    return answer, RunVerdict(report.verdict, list(dict.fromkeys([*report.reasons, *report.gaps])))


def _answer_of(run: Run, reply: Path, errors: Path, timeout: float) -> Any:
    if run.workload_failure == OVERDUE:
        raise RunError(f"the program did not end in {timeout:g} s (--timeout allows more)", True)
    answer = pickle.loads(data) if reply.exists() and (data := reply.read_bytes()) else None
    if isinstance(answer, RunError):
        raise answer
    if run.exit_status != 0 or answer is None:
        lines = errors.read_text(errors="replace").strip().splitlines()
        last_words = "".join(f": {line}" for line in lines[-1:])
        raise RunError(f"the program {describe_exit(run.exit_status or 0)}{last_words}")
    return answer
