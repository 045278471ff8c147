"""Runs the program again and again, and keeps what each run computed."""

import os
import stat
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...sanitizer.findings import earlier_site
from ...tracer.events import Run, Simulation, describe_exit
from ...tracer.exercise import Exercise
from ...tracer.holds import HoldPlan
from ...tracer.inserted_wait import inserting_waits
from ...tracer.manifest import NO_LIMITS, Limits
from ...tracer.reader import open_trace
from ...tracer.record import record
from ...tracer.setting import Setting, Streams
from ...tracer.workload import INTERRUPTED, Drive, Workload
from .results import Line, Outcome

_MAX_OUTPUT_BYTES = 16 << 20
_STDIN = Path("/dev/stdin")


@dataclass(frozen=True)
class Runner:
    command: tuple[str, ...]
    simulation: Simulation
    workload: Workload | None
    folder: Path
    limits: Limits = NO_LIMITS

    @property
    def trace(self) -> Path:
        """That of the last run, unless it was given another place."""
        return self.folder / "trace.db"

    def run(
        self, plan: HoldPlan | None = None, wait_after: str = "", trace: Path | None = None
    ) -> Outcome:
        program = self._streams("program")
        for stale in self._streams("drive")[1:]:
            stale.unlink(missing_ok=True)
        setting = Setting((plan or HoldPlan()).save(self.folder / "holds"), program)
        workload = self._fresh_workload()
        select = partial(earlier_site, wait_after)
        with inserting_waits(wait_after, select, setting) if wait_after else nullcontext():
            written = record(
                self.command,
                trace or self.trace,
                self.simulation,
                workload,
                setting=setting,
                limits=self.limits,
            )
        with open_trace(written) as opened:
            failure = _describe_failure(opened.run)
        if isinstance(workload, Exercise):
            return Outcome(failure, answers=workload.answers)
        streams = workload.streams if isinstance(workload, Drive) else program
        return Outcome(failure, lines=_read_lines(streams or program))

    def log(self) -> list[str]:
        """What the program printed in the last run."""
        return [line.text for line in _read_lines(self._streams("program"))]

    def _streams(self, name: str) -> Streams:
        return Streams(_input(), self.folder / f"{name}.out", self.folder / f"{name}.err")

    def _fresh_workload(self) -> Workload | None:
        if isinstance(self.workload, Exercise):
            return replace(self.workload, with_probabilities=True, answers=[])
        if isinstance(self.workload, Drive):
            return replace(self.workload, streams=self._streams("drive"))
        return None


def _input() -> Path:
    """Only a file can be read from its start by every run."""
    try:
        return _STDIN if stat.S_ISREG(_STDIN.stat().st_mode) else Path(os.devnull)
    except OSError:
        return Path(os.devnull)


def _describe_failure(run: Run) -> str:
    if run.workload_failure == INTERRUPTED or (run.told_to_stop and not run.workload):
        raise KeyboardInterrupt
    if run.failed:
        return f"the program {describe_exit(run.exit_status or 0)}"
    return f"the workload failed: {run.workload_failure}" if run.workload_failure else ""


def _read_lines(streams: Streams) -> list[Line]:
    lines = []
    for path in filter(Path.exists, streams[1:]):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _MAX_OUTPUT_BYTES))
            text = file.read().decode(errors="replace")
        lines += [Line(path.name, line) for line in text.splitlines() if line.strip()]
    return lines
