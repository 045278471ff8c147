"""The worker's side: for each line of standard input, it records the self-test's program."""

import json
import os
import sys
import tempfile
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
from .worker import RunError

_STANDIN_DEVICES = 2


def run_program(standin: str | None, timeout: float, arguments: list[str]) -> Any:
    """The program's answer, and the verdict on it with its reasons."""
    # On the late schedule, work runs only when it is waited for: as if it were held.
    simulation = Simulation(standin, _STANDIN_DEVICES, "late", 0) if standin else None
    command = [sys.executable, "-P", "-m", program.__name__, *arguments]
    with tempfile.TemporaryDirectory(prefix="hazard-trace-") as name:
        folder = Path(name)
        streams = StandardStreams(Path(os.devnull), folder / "output", folder / "errors")
        setting = Setting(streams=streams, time_limit=timeout)
        path = record(command, folder / "trace.db", simulation, setting=setting)
        with open_trace(path) as trace:
            answer = _answer_of(trace.run, streams, timeout)
        # A driver may start a pair's callback before the host has begun to wait for it.
        report = check(path, fail_on="possible", allow_gap="callback")
    return answer, [report.verdict, list(dict.fromkeys([*report.reasons, *report.gaps]))]


def _answer_of(run: Run, streams: StandardStreams, timeout: float) -> Any:
    if run.workload_failure == OVERDUE:
        raise RunError(f"the program did not end in {timeout:g} s (--timeout allows more)", True)
    replies = [line for line in _lines(streams.stdout) if line.startswith(program.ANSWER_MARK)]
    reply = json.loads(replies[-1].removeprefix(program.ANSWER_MARK)) if replies else {}
    if "failure" in reply:
        raise RunError(reply["failure"], old_driver=reply["old_driver"])
    if run.exit_status != 0 or "answer" not in reply:
        last_words = "".join(f": {line}" for line in _lines(streams.stderr)[-1:])
        raise RunError(f"the program {describe_exit(run.exit_status or 0)}{last_words}")
    return reply["answer"]


def _lines(path: Path) -> list[str]:
    return path.read_text(errors="replace").strip().splitlines()


def serve() -> None:
    for request in sys.stdin:
        try:
            reply = {"answer": run_program(*json.loads(request))}
        except RunError as error:
            reply = {"error": error.args}
        except (HazardTraceError, OSError) as error:
            reply = {"error": [str(error)]}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
