from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from ...tracer.events import Run, Simulation
from ...tracer.simulation import ASSUMPTIONS, MAX_DEVICES, SCHEDULES
from ..exit_codes import CLEAN, FOR_VERDICT, INCONCLUSIVE
from ..plain import printable
from ..terminal import show, terminal_progress
from .gate import gate_options, judge_trace, make_gate
from .platform import require_linux

if TYPE_CHECKING:
    from ...tracer.workload import Workload

_SIGNAL_EXIT_BASE = 128


@click.command(
    short_help="Record a program, and say what it raced on.",
    context_settings={"allow_interspersed_args": False},
    options_metavar="[OPTIONS] --",
)
@click.option(
    "-o",
    "--output",
    metavar="TRACE",
    type=click.Path(path_type=Path, readable=False),
    help="The trace to write. By default a new file, named for the program and the time.",
)
@click.option("--check", is_flag=True, help="Exit with the verdict, not the program's status.")
@gate_options
@click.option("--simulate", type=click.Choice(list(ASSUMPTIONS)), help="Run on a simulated GPU.")
@click.option(
    "--devices",
    metavar="N",
    type=click.IntRange(1, MAX_DEVICES),
    help="How many GPUs to simulate.  [default: 1]",
)
@click.option(
    "--schedule",
    type=click.Choice(SCHEDULES),
    help="When simulated work runs: at once, only when waited for, or by chance.  [default: eager]",
)
@click.option(
    "--seed",
    metavar="N",
    type=click.IntRange(0, 2**63 - 1),
    help="The seed of --schedule random.  [default: 0]",
)
@click.option(
    "--exercise", is_flag=True, help="Send llama-server a built-in workload, then stop it."
)
@click.option("--ready", metavar="URL", help="Wait until URL answers 200, then run --drive.")
@click.option("--drive", metavar="CMD", help="A shell command to run; then the server is stopped.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 10**8),
    default=1800,
    show_default=True,
    help="How long the server may take to load, and to answer one --exercise request.",
)
@click.argument(
    "command", metavar="PROGRAM [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED
)
def run(
    *,
    command: tuple[str, ...],
    output: Path | None,
    check: bool,
    fail_on: tuple[str, ...],
    suppressions: tuple[str, ...],
    baseline: str | None,
    simulate: str | None,
    devices: int | None,
    schedule: str | None,
    seed: int | None,
    exercise: bool,
    ready: str | None,
    drive: str | None,
    timeout: int,
) -> int:
    """Record PROGRAM until it ends or Ctrl-C, then print a summary and the trace's path.

    The program keeps its standard input, its output and its exit status. With --check the exit
    code is 0 if clean, 1 on hazards, 2 on bad usage, 3 if inconclusive.

    \b
    Example:
      hazard-trace run --check --suppressions llama.cpp --simulate integrated --exercise \\
        -- llama-server -m model.gguf -ngl 99 -np 4 -ub 16
    """
    require_linux()
    from ...tracer.record import record
    from ..reports.text import render_text

    if fail_on and not check:
        raise click.UsageError("--fail-on needs --check.")
    if baseline is not None and not check:
        raise click.UsageError("--baseline needs --check.")
    gate = make_gate(fail_on, suppressions, baseline)
    simulation = _simulation(simulate, devices, schedule, seed)
    workload = _workload(exercise, ready, drive, timeout)
    with terminal_progress() as progress:
        trace = record(command, output, simulation, workload, progress)
        result = judge_trace(trace, gate, progress)
    summary = f"\n{render_text(result)}\nTrace: {printable(str(trace))}"
    show(summary, err=True)
    return FOR_VERDICT[result.verdict] if check else _program_status(result.analysis.run)


def _simulation(
    device: str | None, devices: int | None, schedule: str | None, seed: int | None
) -> Simulation | None:
    if device is not None:
        return Simulation(device, devices or 1, schedule or "eager", seed or 0)
    if (devices, schedule, seed) != (None, None, None):
        raise click.UsageError("--devices, --schedule and --seed need --simulate.")
    return None


def _workload(
    exercise: bool, ready: str | None, drive: str | None, timeout: int
) -> "Workload | None":
    from ...tracer.exercise import Exercise
    from ...tracer.workload import Drive

    if ready is None and drive is None:
        return Exercise(timeout) if exercise else None
    if exercise:
        raise click.UsageError("Give either --exercise, or --ready with --drive.")
    if ready is None or drive is None:
        raise click.UsageError("--ready and --drive go together.")
    if not _is_web_address(ready):
        raise click.UsageError("--ready takes a URL such as http://127.0.0.1:8080/health.")
    return Drive(ready, drive, timeout)


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_plain = text.isascii() and not any(map(str.isspace, text))
        return is_plain and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _program_status(outcome: Run) -> int:
    """A server that we stopped after its workload has no status of its own to pass on."""
    status = outcome.exit_status or 0
    if outcome.workload and (outcome.told_to_stop or status == 0):
        return INCONCLUSIVE if outcome.workload_failure else CLEAN
    return status if status >= 0 else _SIGNAL_EXIT_BASE - status
