"""The options that say how a program is run, which several commands share."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from ...tracer.launch.simulation import ASSUMPTIONS, MAX_DEVICES, SCHEDULES
from ...tracer.trace.events import Simulation
from .gate import Command

if TYPE_CHECKING:
    from ...tracer.workloads.workload import Workload

_SIMULATION_OPTIONS = [
    click.option(
        "--simulate", type=click.Choice(list(ASSUMPTIONS)), help="Run on a simulated GPU."
    ),
    click.option(
        "--devices",
        metavar="N",
        type=click.IntRange(1, MAX_DEVICES),
        help="How many GPUs to simulate.  [default: 1]",
    ),
    click.option(
        "--schedule",
        type=click.Choice(SCHEDULES),
        help="When simulated work runs: at once, only when waited for, or by chance."
        "  [default: eager]",
    ),
    click.option(
        "--seed",
        metavar="N",
        type=click.IntRange(0, 2**63 - 1),
        help="The seed of --schedule random.  [default: 0]",
    ),
]
_WORKLOAD_OPTIONS = [
    click.option(
        "--exercise", is_flag=True, help="Send llama-server a built-in workload, then stop it."
    ),
    click.option("--ready", metavar="URL", help="Wait until URL answers 200, then run --drive."),
    click.option(
        "--drive", metavar="CMD", help="A shell command to run; then the server is stopped."
    ),
    click.option(
        "--timeout",
        metavar="SECONDS",
        type=click.IntRange(1, 10**8),
        default=1800,
        show_default=True,
        help="How long the server may take to load, and to answer one --exercise request.",
    ),
]

program_argument = click.argument(
    "command", metavar="PROGRAM [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED
)


def simulation_options(command: Command) -> Command:
    for option in reversed(_SIMULATION_OPTIONS):
        command = option(command)
    return command


def workload_options(command: Command) -> Command:
    for option in reversed(_WORKLOAD_OPTIONS):
        command = option(command)
    return command


def make_simulation(
    device: str | None, devices: int | None, schedule: str | None, seed: int | None
) -> Simulation | None:
    if device is not None:
        return Simulation(device, devices or 1, schedule or "eager", seed or 0)
    if (devices, schedule, seed) != (None, None, None):
        raise click.UsageError("--devices, --schedule and --seed need --simulate.")
    return None


def make_workload(
    exercise: bool, ready: str | None, drive: str | None, timeout: int
) -> "Workload | None":
    from ...tracer.workloads.drive import Drive
    from ...tracer.workloads.llama_server.exercise import Exercise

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
