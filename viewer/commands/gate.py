"""The options that decide what fails, and the verdict under them."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

from ...sanitizer.core.ranges.overlaps import Kind
from ...tracer.trace.events import BLIND_KINDS
from ..console.terminal import terminal_progress
from .options import Options, stacked

if TYPE_CHECKING:
    from ...sanitizer.gate.verdict import Gate, Result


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


def make_gate(options: Options) -> "Gate":
    from ...sanitizer.gate.verdict import load_gate

    return load_gate(
        options["fail_on"], options["suppressions"], options["baseline"], options["allow_gap"]
    )


def judge_with_progress(paths: Sequence[Path], options: Options) -> "Result":
    """One verdict for all the traces. A file that is named twice counts once."""
    from ...sanitizer.analysis.analyser import analyse_file
    from ...sanitizer.gate.several import judge_runs
    from ...sanitizer.gate.verdict import NamedRun, judge

    paths = list({os.path.realpath(path): path for path in paths}.values())
    with terminal_progress() as progress:
        progress.advance("Reading the trace", 0, 0)
        gate = make_gate(options)
        if len(paths) == 1:
            return judge(analyse_file(paths[0], progress), gate)
        stems = Counter(path.stem for path in paths)
        names = {path: path.stem if stems[path.stem] == 1 else str(path) for path in paths}
        runs = [NamedRun(names[one], "", str(one), analyse_file(one, progress)) for one in paths]
        return judge_runs(runs, gate)
