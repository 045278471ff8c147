"""The arguments and options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., object])


class Options(TypedDict):
    """What a command takes as `**options`. It has only the groups that it declares."""

    fail_on: tuple[str, ...]
    baseline: str | None
    suppressions: tuple[str, ...]
    allow_gap: tuple[str, ...]

    simulate: str | None
    devices: int | None
    schedule: str | None
    seed: int | None

    exercise: bool
    ready: str | None
    drive: str | None
    timeout: int

    max_size: int
    durable: bool
    watch_reads: bool
    no_store_stacks: bool
    no_torch: bool


def stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds all these options, in this order."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(options), command)


ANY_PATH = click.Path(path_type=Path, readable=False)
trace_argument = click.argument("trace", type=ANY_PATH)
traces_argument = click.argument(
    "traces", metavar="TRACE...", nargs=-1, required=True, type=ANY_PATH
)


def output_option(metavar: str, summary: str, required: bool = False) -> Callable[..., Any]:
    return click.option(
        "-o", "--output", metavar=metavar, type=ANY_PATH, required=required, help=summary
    )


def format_option(*formats: str) -> Callable[..., Any]:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default="text",
        show_default=True,
        help="The report's format.",
    )
