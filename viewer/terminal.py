"""Progress on standard error, when that is a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TextIO

import click

from ..tracer.progress import SILENT, Progress
from .plain import printable

if TYPE_CHECKING:
    import rich.progress


def show(text: str, err: bool = False) -> None:
    """A reader that has gone away, as `head` does, must not change the exit code."""
    stream = sys.stderr if err else sys.stdout
    try:
        click.echo(text, err=err, color=wants_colour(stream))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class _TerminalProgress:
    """Lines while the program shares the terminal, and afterwards a bar."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None

    def say(self, message: str) -> None:
        click.echo(f"hazard-trace: {printable(message)}", err=True)

    def advance(self, step: str, done: int, total: int) -> None:
        if self._bar is None:
            self._bar = _start_bar()
        self._bar.update(self._bar.task_ids[0], description=step, completed=done, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def _start_bar() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    bar = Progress(
        SpinnerColumn(),
        "{task.description}",
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    bar.start()
    return bar


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield SILENT
        return
    with closing(_TerminalProgress()) as progress:
        yield progress
