"""The gate's options, which several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from ...sanitizer.overlaps import Kind
from ...tracer.progress import Progress

if TYPE_CHECKING:
    from ...sanitizer.gate import Gate, Result

Command = TypeVar("Command", bound=Callable[..., object])

trace_argument = click.argument("trace", type=click.Path(path_type=Path, readable=False))


def gate_options(command: Command) -> Command:
    command = click.option(
        "--suppressions",
        metavar="FILE_OR_SET",
        multiple=True,
        help="Accept the conflicts in a TOML file, or in the shipped set llama.cpp. Repeatable.",
    )(command)
    return click.option(
        "--fail-on",
        type=click.Choice([*map(str, Kind), "possible"]),
        metavar="KIND",
        multiple=True,
        help=f"Fail only on this kind ({', '.join(Kind)}), or with 'possible' on possible "
        "findings too. Repeatable. By default every certain finding fails.",
    )(command)


def make_gate(fail_on: tuple[str, ...], suppressions: tuple[str, ...]) -> "Gate":
    from ...sanitizer.gate import Gate
    from ...sanitizer.suppression_files import load_suppressions

    names = dict.fromkeys(suppressions)
    return Gate(fail_on, tuple(entry for name in names for entry in load_suppressions(name)))


def judge_trace(path: Path, gate: "Gate", progress: Progress) -> "Result":
    from ...sanitizer.analysis import analyse
    from ...sanitizer.gate import judge
    from ...tracer.reader import open_trace

    with open_trace(path) as trace:
        return judge(analyse(trace, progress), gate)
