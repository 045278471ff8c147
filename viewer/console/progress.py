"""Shows how far a long step is, on standard error: a bar on a terminal, and lines in a log."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ...tracer.progress import BYTES, Progress

if TYPE_CHECKING:
    import rich.progress

LINE_SECONDS = 5.0
_DRAW_SECONDS = 0.2


class Step(NamedTuple):
    name: str
    done: int
    total: int
    unit: str
    started: float
    done_at_start: int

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


class Display(Progress, ABC):
    """Draws from a thread of its own, since one piece of a step can take minutes."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._step: Step | None = None
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_drawing, daemon=True)
        self._thread.start()

    @abstractmethod
    def say(self, message: str) -> None: ...

    @abstractmethod
    def _draw(self) -> None: ...

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        last, done = self._step, min(done, total)
        if last and (last.name, last.total) == (step, total) and done >= last.done:
            self._step = last._replace(done=done)
        else:
            self._step = Step(step, done, total, unit, time.monotonic(), done)

    def end(self) -> None:
        self._step = None

    def close(self) -> None:
        self._closed.set()
        self.end()
        self._thread.join()

    def _keep_drawing(self) -> None:
        while not self._closed.wait(_DRAW_SECONDS):
            with self._lock:
                self._draw()


class Lines(Display):
    """A line for every few seconds of work: the step in progress, or a message, once."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._message = ""
        self._due = 0.0
        super().__init__(tell)

    def say(self, message: str) -> None:
        with self._lock:
            self._note_work()
            self._step, self._message = None, message

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        with self._lock:
            self._note_work()
            super().advance(step, done, total, unit)

    def end(self) -> None:
        self.say("")

    def _note_work(self) -> None:
        if not self._step and not self._message:
            self._due = time.monotonic() + LINE_SECONDS

    def _draw(self) -> None:
        step, now = self._step, time.monotonic()
        if now >= self._due and (step or self._message):
            self._tell(f"{step.name}: {step.describe(now)}" if step else self._message)
            self._message, self._due = "", now + LINE_SECONDS


class Bar(Display):
    """Lines while the program shares the terminal, and afterwards a bar."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._bar: rich.progress.Progress | None = None
        super().__init__(tell)

    def say(self, message: str) -> None:
        self.end()
        self._tell(message)

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        with self._lock:
            last = self._step
            super().advance(step, done, total, unit)
            if total and (last is None or last.name != step):
                self._draw()

    def end(self) -> None:
        with self._lock:
            super().end()
            if self._bar:
                self._bar.stop()
                self._bar = None

    def _draw(self) -> None:
        if step := self._step:
            self._bar = self._bar or _start_bar()
            self._bar.update(
                self._bar.task_ids[0],
                description=step.name,
                completed=step.done,
                total=step.total or None,
                state=step.describe(time.monotonic()),
                refresh=True,
            )


def _start_bar() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn, SpinnerColumn
    from rich.progress import Progress as RichProgress

    bar = RichProgress(
        SpinnerColumn(finished_text="-"),
        "{task.description}",
        BarColumn(),
        "{task.fields[state]}",
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None, state="")
    bar.start()
    return bar
