"""The gate's options, which several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import click
from click.shell_completion import CompletionItem

from ...sanitizer.core.ranges.overlaps import Kind
from ...tracer.progress import Progress
from ...tracer.trace.events import BLIND_KINDS
from ..console.terminal import terminal_progress

if TYPE_CHECKING:
    from ...sanitizer.gate.verdict import Gate, Result

Command = TypeVar("Command", bound=Callable[..., object])


def stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds all these options, in this order."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(options), command)


trace_argument = click.argument("trace", type=click.Path(path_type=Path, readable=False))


class GateOptions(TypedDict):
    """What `gate_options` passes to a command."""

    fail_on: tuple[str, ...]
    suppressions: tuple[str, ...]
    baseline: str | None
    allow_gap: tuple[str, ...]


def _complete_suppressions(
    context: click.Context, parameter: click.Parameter, typed: str
) -> list[CompletionItem]:
    from ...sanitizer.gate.suppression_files import shipped_sets

    sets = [CompletionItem(name) for name in shipped_sets() if typed and name.startswith(typed)]
    return sets or [CompletionItem(typed, type="file")]


gate_options = stacked(
    click.option(
        "--fail-on",
        type=click.Choice([*map(str, Kind), "possible"]),
        metavar="KIND",
        multiple=True,
        help=f"Fail only on this kind ({', '.join(Kind)}), or with 'possible' on possible "
        "findings too. Repeatable. By default every certain finding fails.",
    ),
    click.option(
        "--baseline",
        metavar="REPORT.json",
        type=click.Path(readable=False),
        help="Fail only on findings that this earlier JSON report lacks, and list the fixed ones.",
    ),
    click.option(
        "--suppressions",
        metavar="FILE_OR_SET",
        multiple=True,
        shell_complete=_complete_suppressions,
        help="Accept the conflicts in a TOML file, or in the shipped set llama.cpp. Repeatable.",
    ),
    click.option(
        "--allow-gap",
        type=click.Choice(list(map(str, BLIND_KINDS))),
        metavar="KIND",
        multiple=True,
        help="Let the verdict be clean in spite of this kind of gap in coverage. Repeatable.",
    ),
)


def make_gate(options: GateOptions) -> "Gate":
    from ...sanitizer.gate.verdict import load_gate

    return load_gate(**options)


def judge_trace(path: Path, gate: "Gate", progress: Progress) -> "Result":
    from ...sanitizer.analysis.analyser import analyse
    from ...sanitizer.gate.verdict import judge
    from ...tracer.trace.reader import open_trace

    with open_trace(path) as trace:
        return judge(analyse(trace, progress), gate)


def judge_with_progress(path: Path, options: GateOptions) -> "Result":
    with terminal_progress() as progress:
        progress.advance("Reading the trace", 0, 0)
        return judge_trace(path, make_gate(options), progress)
