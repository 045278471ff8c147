"""What the commands that record share: the options for simulation, workload and limits."""

import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from ...tracer.errors import HazardTraceError
from ...tracer.launch.simulation import ASSUMPTIONS, MAX_DEVICES, SCHEDULES
from ...tracer.trace.events import Simulation
from ..console.terminal import tell, terminal_progress
from .options import Options, stacked

if TYPE_CHECKING:
    from ...tracer.spool.manifest import Limits
    from ...tracer.workloads.workload import Workload
    from ..workflows.prove.runner import ProgramRunner

DEFAULT_MAX_SIZE = "2GB"
_SMALLEST_SIZE = 10**6
_LARGEST_SIZE = 2**62
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([kmgt])(i?))?b?", re.ASCII | re.IGNORECASE)


def parse_size(value: object) -> int:
    """The bytes in a size. 500MB and 500M count in thousands, 500MiB in 1024s."""
    match = _SIZE.fullmatch(str(value).strip())
    if match is None:
        raise click.BadParameter(f"{value!r} is not a size such as 500MB or 2GB.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    size = int(float(number) * (1024 if binary else 1000) ** power)
    if size < _SMALLEST_SIZE:
        raise click.BadParameter(f"{value} is too small; give at least 1MB.")
    return min(size, _LARGEST_SIZE)


def _require_x86(context: click.Context, parameter: click.Parameter, is_given: bool) -> bool:
    if is_given and os.uname().machine != "x86_64":
        raise click.UsageError("--watch-reads works on x86-64 only; leave it out.")
    return is_given


def _last_device(
    context: click.Context, parameter: click.Parameter, devices: tuple[str, ...]
) -> str | None:
    if len(set(devices)) > 1 and not context.resilient_parsing:
        tell(
            f"--simulate takes one device, so only the last, {devices[-1]}, is used;"
            " `hazard-trace sweep` checks a llama.cpp build on several"
        )
    return devices[-1] if devices else None


def simulate_option(devices: list[str], summary: str) -> Callable[..., Any]:
    return click.option(
        "--simulate", type=click.Choice(devices), multiple=True, callback=_last_device, help=summary
    )


max_size_option = click.option(
    "--max-size",
    metavar="SIZE",
    type=parse_size,
    default=DEFAULT_MAX_SIZE,
    show_default=True,
    help="Beyond this size the oldest events are dropped.",
)
no_torch_option = click.option(
    "--no-torch",
    is_flag=True,
    help="Do not follow PyTorch's operators: guess their accesses from the kernels' arguments.",
)
limit_options = stacked(
    max_size_option,
    click.option(
        "--durable",
        is_flag=True,
        help="Flush to disk before each launch and wait, for a host that locks up. Slow.",
    ),
    click.option(
        "--watch-reads",
        is_flag=True,
        callback=_require_x86,
        help="Also catch the host reading memory that pending work writes, by page protection.",
    ),
    click.option(
        "--no-store-stacks",
        is_flag=True,
        help="In a simulation, protect no page to find the stacks of direct stores.",
    ),
    no_torch_option,
)
simulation_options = stacked(
    simulate_option(list(ASSUMPTIONS), "Run on a simulated GPU."),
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
)
workload_options = stacked(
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
)
program_argument = click.argument(
    "command", metavar="PROGRAM [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED
)


def require_linux() -> None:
    """Recording needs Linux. Reading a trace does not."""
    if platform.system() != "Linux":
        raise HazardTraceError(
            "recording works on Linux only; run this in a Linux machine or container"
        )


def make_limits(options: Options) -> "Limits":
    from ...tracer.spool.manifest import Limits

    stacks, torch = not options["no_store_stacks"], not options["no_torch"]
    return Limits(options["max_size"], options["durable"], options["watch_reads"], stacks, torch)


def make_simulation(options: Options) -> Simulation | None:
    device, devices = options["simulate"], options["devices"]
    schedule, seed = options["schedule"], options["seed"]
    if device is not None:
        return Simulation(device, devices or 1, schedule or "eager", seed or 0)
    if (devices, schedule, seed) != (None, None, None):
        raise click.UsageError("--devices, --schedule and --seed need --simulate.")
    return None


def make_workload(options: Options) -> "Workload | None":
    from ...tracer.workloads.drive import Drive
    from ...tracer.workloads.llama_server.exercise import Exercise

    exercise, timeout = options["exercise"], options["timeout"]
    ready, drive = options["ready"], options["drive"]
    if ready is None and drive is None:
        return Exercise(timeout) if exercise else None
    if exercise:
        raise click.UsageError("Give either --exercise, or --ready with --drive.")
    if ready is None or drive is None:
        raise click.UsageError("--ready and --drive go together.")
    if not _is_web_address(ready):
        raise click.UsageError("--ready takes a URL such as http://127.0.0.1:8080/health.")
    return Drive(ready, drive, timeout)


@contextmanager
def program_runner(
    command: tuple[str, ...],
    options: Options,
    simulation: Simulation | None,
    workload: "Workload | None",
    patience: float,
) -> Iterator["ProgramRunner"]:
    """For a command that runs PROGRAM several times."""
    from tempfile import TemporaryDirectory

    from ...tracer.spool.manifest import Limits
    from ..workflows.prove.runner import ProgramRunner

    limits = Limits(torch=not options["no_torch"])
    with TemporaryDirectory(prefix="hazard-trace-") as folder, terminal_progress() as progress:
        yield ProgramRunner(command, simulation, workload, Path(folder), limits, patience, progress)


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_plain = text.isascii() and not any(map(str.isspace, text))
        return is_plain and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
