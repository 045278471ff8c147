import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Unpack

import click

from ...tracer.launch.simulation import COMPUTING_DEVICES
from ..console.plain import printable
from ..console.terminal import show, terminal_progress
from ..exit_codes import CLEAN, FOR_VERDICT, HAZARDS, INCONCLUSIVE
from .gate import GateOptions, gate_options, make_gate
from .recording import (
    make_simulation,
    make_workload,
    no_torch_option,
    program_argument,
    require_linux,
    simulation_options,
    workload_options,
)

_PATIENCE_SECONDS = 20


@click.command(
    context_settings={"allow_interspersed_args": False},
    options_metavar="[OPTIONS] --",
)
@click.option(
    "-o",
    "--output",
    metavar="TRACE",
    type=click.Path(path_type=Path, readable=False),
    help="Keep the trace of the first, ordinary run.",
)
@gate_options
@simulation_options
@workload_options
@no_torch_option
@program_argument
def prove(
    *,
    command: tuple[str, ...],
    output: Path | None,
    simulate: str | None,
    devices: int | None,
    schedule: str | None,
    seed: int | None,
    exercise: bool,
    ready: str | None,
    drive: str | None,
    timeout: int,
    no_torch: bool,
    **gating: Unpack[GateOptions],
) -> int:
    """Run PROGRAM on a simulated GPU, then again with each finding made to happen.

    A finding is confirmed if that changes the result or crashes the program, and a wait cures it.
    The result is the answers to --exercise, or else what --drive or PROGRAM prints. The exit code
    is 1 if any is confirmed, 0 if the gate's verdict is clean, 2 on an error, and otherwise 3.

    \b
    Example:
      hazard-trace prove --suppressions llama.cpp --simulate integrated --exercise \\
        -- llama-server -m model.gguf -ngl 99 -np 4 -ub 16
    """
    require_linux()
    from tempfile import TemporaryDirectory

    from ...tracer.spool.manifest import Limits
    from ...tracer.trace.events import Simulation
    from ..reports.proof import render_summary, render_trial
    from ..workflows.prove.experiment import Experiment
    from ..workflows.prove.runner import ProgramRunner

    gate = make_gate(gating)
    asked = make_simulation(simulate, devices, schedule, seed)
    workload = make_workload(exercise, ready, drive, timeout)
    if asked is None or asked.device not in COMPUTING_DEVICES:
        raise click.UsageError(
            f"prove holds work back on a GPU that computes: give --simulate with one of "
            f"{', '.join(COMPUTING_DEVICES)}. On hardware, try `run --wait-after FINDING`."
        )
    if asked.schedule != "eager":
        show("hazard-trace: prove makes its own schedules, so --schedule has no effect", err=True)
    with TemporaryDirectory(prefix="hazard-trace-") as folder, terminal_progress() as progress:
        runner = ProgramRunner(
            command,
            Simulation(asked.device, asked.devices),
            workload,
            Path(folder),
            patience=min(timeout, _PATIENCE_SECONDS),
            progress=progress,
            limits=Limits(torch=not no_torch),
        )
        with nullcontext() if workload else noticing_a_server():
            experiment = Experiment(runner, gate, output, progress)
        trials = []
        for trial in experiment.trials():
            trials.append(trial)
            show(render_trial(trial, len(experiment.usual[0].answers)))
    show(render_summary(experiment, trials))
    if output:
        show(f"Trace: {printable(str(output))}")
    if any(trial.confirmed for trial in trials):
        return HAZARDS
    return CLEAN if FOR_VERDICT[experiment.result.verdict] == CLEAN else INCONCLUSIVE


@contextmanager
def noticing_a_server() -> Iterator[None]:
    """The program's own output is not shown, so one that never ends would look like a hang."""
    from ...tracer.process_tree import find_listeners

    done = threading.Event()

    def look() -> None:
        while not done.wait(1):
            if find_listeners(os.getpid()):
                hint = "if it does not end by itself, give --exercise, or --ready with --drive"
                show(f"hazard-trace: the program is a server; {hint}", err=True)
                return

    threading.Thread(target=look, daemon=True).start()
    try:
        yield
    finally:
        done.set()
