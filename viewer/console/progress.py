"""Shows how far a long step is, on standard error: a bar on a terminal, and lines in a log."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ...tracer.progress import BYTES, Progress

if TYPE_CHECKING:
    import rich.progress

LINE_SECONDS = 5.0
_DRAW_SECONDS = 0.2


class StepProgress(NamedTuple):
    """A piece of long work, as it last reported itself."""

    name: str
    done: int
    total: int
    unit: str
    started: float
    done_at_start: int

    @property
    def state(self) -> str:
        return self.describe(time.monotonic())

    def describe(self, now: float) -> str:
        """How far it is, and the time that the rest takes at its pace so far."""
        spent = now - self.started
        so_far = f"{_duration(spent)} so far"
        if not self.total:
            return so_far
        left, gained = self.total - self.done, self.done - self.done_at_start
        timing = f"about {_duration(spent * left / gained)} left" if gained and left else so_far
        return f"{self._amount()} ({100 * self.done // self.total}%), {timing}"

    def _amount(self) -> str:
        if self.unit == BYTES:
            return f"{self.done / 1e6:,.1f} of {self.total / 1e6:,.1f} MB"
        return f"{self.done:,} of {self.total:,} {self.unit}".rstrip()


def _duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 1), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _advanced(
    last: StepProgress | str, name: str, done: int, total: int, unit: str
) -> StepProgress:
    """The last step with its new count if it is the same work, or else a step that starts now."""
    done = min(done, total)
    if (
        isinstance(last, StepProgress)
        and (last.name, last.total) == (name, total)
        and done >= last.done
    ):
        return last._replace(done=done)
    return StepProgress(name, done, total, unit, time.monotonic(), done)


class ProgressLog(Progress):
    """A line for every few seconds of work: the step in progress, or a message, once.

    It writes from a thread of its own, since one piece of a step can take minutes.
    """

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._work: StepProgress | str = ""
        self._due = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def say(self, message: str) -> None:
        self._note(message)

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        self._note(_advanced(self._work, step, done, total, unit))

    def end(self) -> None:
        self._note("")

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _note(self, work: StepProgress | str) -> None:
        with self._lock:
            if not self._work:
                self._due = time.monotonic() + LINE_SECONDS
            self._work = work

    def _keep_writing(self) -> None:
        while not self._closed.wait(_DRAW_SECONDS):
            self._write_if_due()

    def _write_if_due(self) -> None:
        with self._lock:
            work, now = self._work, time.monotonic()
            if work and now >= self._due:
                self._tell(f"{work.name}: {work.state}" if isinstance(work, StepProgress) else work)
                self._work = work if isinstance(work, StepProgress) else ""
                self._due = now + LINE_SECONDS


class ProgressBar(Progress):
    """Lines while the program shares the terminal, and afterwards a bar that rich keeps drawing."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._bar: rich.progress.Progress | None = None

    def say(self, message: str) -> None:
        self.end()
        self._tell(message)

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        bar = self._bar = self._bar or _new_bar()
        (task,) = bar.tasks
        now = _advanced(task.fields["step"], step, done, total, unit)
        is_new = task.description != step
        bar.update(task.id, description=step, completed=now.done, total=total or None, step=now)
        if is_new:
            bar.start()
            bar.refresh()

    def end(self) -> None:
        bar, self._bar = self._bar, None
        if bar:
            bar.stop()

    close = end


def _new_bar() -> "rich.progress.Progress":
    from rich import console, progress

    bar = progress.Progress(
        progress.SpinnerColumn(finished_text="-"),
        "{task.description}",
        progress.BarColumn(),
        "{task.fields[step].state}",
        console=console.Console(stderr=True),
        refresh_per_second=1 / _DRAW_SECONDS,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None, step="")
    return bar
