import tempfile
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Unpack

import click

from ..console.plain import printable
from ..console.terminal import show, tell, terminal_progress
from ..exit_codes import CLEAN, FOR_VERDICT
from .gate import gate_options, make_gate
from .options import ANY_PATH, Options, format_option, output_option
from .recording import require_linux

if TYPE_CHECKING:
    from ...sanitizer.gate.verdict import NamedRun


@click.command()
@click.argument("bin_dir", type=ANY_PATH)
@output_option(
    "DIR",
    "The folder for the traces and the tiny models. By default a new one, named for the time.",
)
@click.option(
    "-m",
    "--model",
    "models",
    metavar="MODEL",
    type=ANY_PATH,
    multiple=True,
    help="Also run the main configurations with this GGUF model. Repeatable.",
)
@click.option(
    "--only",
    metavar="NAME",
    multiple=True,
    help="Run only this configuration, scenario or device, or a pattern such as 'split-*'. "
    "Repeatable.",
)
@click.option(
    "--list", "only_lists", is_flag=True, help="Print each configuration's command, and run none."
)
@format_option("text", "json", "markdown")
@click.option(
    "--timeout",
    "time_limit",
    metavar="SECONDS",
    type=click.IntRange(1, 10**6),
    help="How long one configuration may take.  [default: 120; for -m and architectures, 1800]",
)
@gate_options
def sweep(
    *,
    bin_dir: Path,
    output: Path | None,
    models: tuple[Path, ...],
    only: tuple[str, ...],
    only_lists: bool,
    output_format: str,
    time_limit: int | None,
    **options: Unpack[Options],
) -> int:
    """Check the llama.cpp programs in BIN_DIR in many configurations, on simulated GPUs.

    It needs no GPU and no model. Exits 0 if clean, 1 on hazards, 2 on an error, 3 if inconclusive.

    \b
    Example:
      hazard-trace sweep --suppressions llama.cpp llama.cpp/build/bin
      hazard-trace sweep --only integrated -m model.gguf llama.cpp/build/bin
    """
    require_linux()
    from ...sanitizer.gate.several import judge_runs
    from ...tracer.launch.signals import interrupted_when_told_to_stop
    from ..workflows.sweep.build import LlamaBuild
    from ..workflows.sweep.folder import SweepFolder
    from ..workflows.sweep.plan import plan_runs
    from ..workflows.sweep.runner import Sweep

    if only_lists and output_format != "text":
        raise click.UsageError("--list prints only text; leave out --format.")
    gate, build, folder = make_gate(options), LlamaBuild(bin_dir), SweepFolder(output)
    plan = plan_runs(build, models, only)
    if not only_lists:
        folder.prepare([run.name for run in plan])
    click.get_current_context().with_resource(interrupted_when_told_to_stop())
    # These make a single run show what the sweep shows.
    accepting = [word for name in options["suppressions"] for word in ("--suppressions", name)]
    scratch = tempfile.TemporaryDirectory() if only_lists else folder.scratch()
    with scratch as place, terminal_progress() as progress:
        runner = Sweep(build, folder, Path(place), accepting, time_limit, progress)
        runs = runner.describe(plan) if only_lists else runner.run(plan)
    if only_lists:
        show(_listing(runs))
        return CLEAN
    result = judge_runs(runs, gate)
    render = resolve_name(f"hazard_trace.viewer.reports.{output_format}:render_{output_format}")
    tell(f"the traces are in {folder.path}")
    show(render(result))
    return FOR_VERDICT[result.verdict]


def _listing(runs: "list[NamedRun]") -> str:
    width = max(len(run.name) for run in runs)
    notes = [
        run.command or f"{'skipped' if run.skipped else 'fails'}: {run.reason}" for run in runs
    ]
    lines = (f"{run.name:{width}}  {note}" for run, note in zip(runs, notes, strict=True))
    return "\n".join(map(printable, lines))
