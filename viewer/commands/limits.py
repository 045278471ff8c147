"""The options that bound a recording, which several commands share."""

import os
import re
from collections.abc import Callable
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., object])

DEFAULT_MAX_SIZE = "2GB"
_SMALLEST_SIZE = 10**6
_LARGEST_SIZE = 2**62
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([kmgt])(i?))?b?", re.ASCII | re.IGNORECASE)


class Size(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """500MB and 500M count in thousands, 500MiB in 1024s."""

    name = "size"

    def convert(
        self, value: object, parameter: click.Parameter | None, context: click.Context | None
    ) -> int:
        match = _SIZE.fullmatch(str(value).strip())
        if match is None:
            self.fail(f"{value!r} is not a size such as 500MB or 2GB.", parameter, context)
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = int(float(number) * (1024 if binary else 1000) ** power)
        if size < _SMALLEST_SIZE:
            self.fail(f"{value} is too small; give at least 1MB.", parameter, context)
        return min(size, _LARGEST_SIZE)


max_size_option = click.option(
    "--max-size",
    metavar="SIZE",
    type=Size(),
    default=DEFAULT_MAX_SIZE,
    show_default=True,
    help="Beyond this size the oldest events are dropped.",
)


def _require_x86(context: click.Context, parameter: click.Parameter, is_given: bool) -> bool:
    if is_given and os.uname().machine != "x86_64":
        raise click.UsageError("--watch-reads works on x86-64 only; leave it out.")
    return is_given


def limit_options(command: Command) -> Command:
    command = click.option(
        "--watch-reads",
        is_flag=True,
        callback=_require_x86,
        help="Also catch the host reading memory that pending work writes, by page protection.",
    )(command)
    command = click.option(
        "--durable",
        is_flag=True,
        help="Flush to disk before each launch and wait, for a host that locks up. Slow.",
    )(command)
    return max_size_option(command)
