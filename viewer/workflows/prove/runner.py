"""Runs the program again and again, and keeps what each run computed."""

import math
import os
import stat
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ....tracer.errors import TraceError
from ....tracer.launch.holds import HoldPlan
from ....tracer.launch.setting import Setting, StandardStreams
from ....tracer.process_tree import find_listeners
from ....tracer.progress import SILENT, Progress
from ....tracer.spool.manifest import NO_LIMITS, Limits
from ....tracer.trace.events import Run, Simulation, describe_exit
from ....tracer.trace.reader import open_trace
from ....tracer.workloads.drive import Drive
from ....tracer.workloads.llama_server.exercise import Exercise
from ....tracer.workloads.workload import OVERDUE, Workload
from ...console.terminal import tell
from ..changed_waits import ignoring_waits, inserting_waits
from ..record import record
from .outputs import OutputLine, RunOutput

_MAX_OUTPUT_BYTES = 16 << 20
_STDIN = Path("/dev/stdin")


@dataclass(frozen=True)
class ProgramRunner:
    command: tuple[str, ...]
    simulation: Simulation | None
    workload: Workload | None
    folder: Path
    limits: Limits = NO_LIMITS
    patience: float = 20
    """Seconds that a changed run gets, on top of a multiple of an ordinary one's."""
    progress: Progress = SILENT
    without_waits: tuple[str, ...] = ()
    """The ids of waits to count as nothing, if a run makes them."""

    @property
    def trace(self) -> Path:
        """The last run's trace, unless that was given another place."""
        return self.folder / "trace.db"

    def first_run(self, trace: Path | None = None) -> RunOutput:
        """The program's own output is not shown, so one that never ends would look like a hang."""
        done = threading.Event()
        if not self.workload:
            threading.Thread(target=_notice_a_server, args=[done], daemon=True).start()
        try:
            return self.run(trace=trace)
        finally:
            done.set()

    def run(
        self,
        plan: HoldPlan | None = None,
        wait_after: str = "",
        trace: Path | None = None,
        time_limit: float = math.inf,
    ) -> RunOutput:
        program = self._streams("program")
        for stale in self._streams("drive")[1:]:
            stale.unlink(missing_ok=True)
        variables = (plan or HoldPlan()).save(self.folder / "holds")
        setting = Setting(variables, program, time_limit=time_limit)
        workload = self._fresh_workload()
        start = time.monotonic()
        with (
            inserting_waits(wait_after, setting),
            ignoring_waits(self.without_waits, setting, self.limits, must_match=False),
        ):
            run = self._record(trace or self.trace, workload, setting)
        output = RunOutput(_describe_failure(run), seconds=time.monotonic() - start)
        if isinstance(workload, Exercise):
            output.answers = workload.answers
        else:
            output.lines = _read_lines(self._streams("drive") if workload else program)
        return output

    def _record(self, trace: Path, workload: Workload | None, setting: Setting) -> Run:
        try:
            record(
                self.command,
                trace,
                self.simulation,
                workload,
                _StepsOnly(self.progress),
                setting,
                limits=self.limits,
            )
        except TraceError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        if setting.was_interrupted:
            raise KeyboardInterrupt
        with open_trace(trace) as opened:
            return opened.run

    def log(self) -> list[str]:
        """What the program printed in the last run."""
        return [line.text.rstrip() for line in _read_lines(self._streams("program"))]

    def _streams(self, name: str) -> StandardStreams:
        return StandardStreams(_input(), self.folder / f"{name}.out", self.folder / f"{name}.err")

    def _fresh_workload(self) -> Workload | None:
        if isinstance(self.workload, Exercise):
            return replace(self.workload, with_probabilities=True, answers=[])
        if isinstance(self.workload, Drive):
            return replace(self.workload, output=self._streams("drive")[1:])
        return None


class _StepsOnly(Progress):
    """Passes on a run's long steps. Its messages would bury those of the proof."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        self._progress.advance(step, done, total, unit)

    def end(self) -> None:
        self._progress.end()


def _notice_a_server(done: threading.Event) -> None:
    while not done.wait(1):
        if find_listeners(os.getpid()):
            hint = "if it does not end by itself, give --exercise, or --ready with --drive"
            tell(f"the program is a server; {hint}")
            return


def _input() -> Path:
    """Our standard input if it is a file, which every run can read anew, or else /dev/null."""
    try:
        return _STDIN if stat.S_ISREG(_STDIN.stat().st_mode) else Path(os.devnull)
    except OSError:
        return Path(os.devnull)


def _describe_failure(run: Run) -> str:
    if run.workload_failure == OVERDUE:
        return "the program did not end"
    if run.failed:
        return f"the program {describe_exit(run.exit_status or 0)}"
    return f"the workload failed: {run.workload_failure}" if run.workload_failure else ""


def _read_lines(streams: StandardStreams) -> list[OutputLine]:
    lines = []
    for path in filter(Path.exists, streams[1:]):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _MAX_OUTPUT_BYTES))
            text = file.read().decode(errors="replace")
        lines += [
            OutputLine(path.name, line) for line in text.splitlines(keepends=True) if line.strip()
        ]
    return lines
