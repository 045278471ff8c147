"""What a command prints: its result, its messages and its progress."""

import os
import sys
from contextlib import closing
from typing import TextIO

import click

from .plain import printable
from .progress import ProgressBar, ProgressLog


def show(text: str, err: bool = False) -> None:
    click.echo(text, err=err, color=wants_colour(sys.stderr if err else sys.stdout))


def tell(message: str) -> None:
    """One line on standard error, which says whose it is."""
    show(f"hazard-trace: {printable(message)}", err=True)


def wants_colour(stream: TextIO) -> bool:
    return _can_draw(stream) and not os.environ.get("NO_COLOR")


def _can_draw(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def terminal_progress() -> closing[ProgressBar | ProgressLog]:
    return closing(ProgressBar(tell) if _can_draw(sys.stderr) else ProgressLog(tell))
