"""Records a program through the command, as a user would, and reads what came of it."""

import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from hazard_trace.sanitizer.api import HazardTraceError, Report, check
from hazard_trace.viewer.workflows.self_test.bindings import Cuda

from .target import Target

TOOL = [sys.executable, "-P", "-m", "hazard_trace.viewer"]

_SECONDS = 60
_SECONDS_TO_STOP = 8
_EVENTS_SHOWN = 25


class NoTraceError(Exception):
    """hazard-trace itself failed. The message is what it printed."""


@dataclass(frozen=True)
class Recording:
    trace: Path
    status: int | None
    """None if the program had to be stopped."""
    output: str
    errors: str
    """With hazard-trace's own report."""
    report: Report

    def query(self, sql: str, *parameters: object) -> list[tuple[object, ...]]:
        with closing(sqlite3.connect(self.trace)) as connection:
            return connection.execute(sql, parameters).fetchall()

    def evidence(self) -> str:
        """For someone who cannot run it again."""
        columns = "event, operation, call, queue"
        last = self.query(
            f"SELECT {columns} FROM event_log WHERE operation != 'wait_end' "
            "ORDER BY event DESC LIMIT ?",
            _EVENTS_SHOWN,
        )
        events = [" ".join(str(cell) for cell in row if cell) for row in reversed(last)]
        return "\n".join([self.output, self.errors, "Last events:", *events]).strip()


def open_target() -> Target:
    """Also holds NVIDIA's driver open: with no client, it takes seconds to start a GPU again."""
    target = Target.load()
    if target.runtime == "cuda" and not target.standin:
        Cuda()
    return target


def record(
    target: Target,
    name: str,
    command: Sequence[str],
    options: Sequence[str] = (),
    allow_gap: Sequence[str] = (),
) -> Recording:
    """Into NAME.db. Findings that are only possible count, as those on kernels without PTX."""
    trace, output, errors = (Path(f"{name}.{kind}") for kind in ("db", "out", "err"))
    with output.open("w") as stdout, errors.open("w") as stderr:
        run = [*TOOL, "run", "-o", str(trace), *target.simulation, *options, "--", *command]
        status = _wait_for(subprocess.Popen(run, stdout=stdout, stderr=stderr))
    texts = [path.read_text(errors="replace").strip() for path in (output, errors)]
    try:
        report = check(trace, fail_on="possible", allow_gap=allow_gap)
    except HazardTraceError as error:
        raise NoTraceError("\n".join([*texts, str(error)])) from error
    return Recording(trace, status, texts[0], texts[1], report)


def _wait_for(process: "subprocess.Popen[bytes]") -> int | None:
    """hazard-trace passes SIGTERM on, and then finishes a trace that shows where it hung."""
    with suppress(subprocess.TimeoutExpired):
        return process.wait(_SECONDS)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_STOP)
    process.kill()
    return None
