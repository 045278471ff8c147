from pathlib import Path
from typing import Unpack

import click

from ...tracer.launch.simulation import COMPUTING_DEVICES
from ..console.plain import printable
from ..console.terminal import show, tell
from ..exit_codes import CLEAN, FOR_VERDICT, HAZARDS, INCONCLUSIVE
from .gate import gate_options, make_gate
from .options import Options, output_option
from .recording import (
    make_simulation,
    make_workload,
    no_torch_option,
    program_argument,
    program_runner,
    require_linux,
    simulation_options,
    workload_options,
)

_PATIENCE_SECONDS = 20


@click.command(
    context_settings={"allow_interspersed_args": False},
    options_metavar="[OPTIONS] --",
)
@output_option("TRACE", "Keep the trace of the first, ordinary run.")
@gate_options
@simulation_options
@workload_options
@no_torch_option
@program_argument
def prove(command: tuple[str, ...], output: Path | None, **options: Unpack[Options]) -> int:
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
    from ...tracer.trace.events import Simulation
    from ..reports.proof import render_summary, render_trial
    from ..workflows.prove.experiment import Experiment

    gate = make_gate(options)
    asked = make_simulation(options)
    workload = make_workload(options)
    if asked is None or asked.device not in COMPUTING_DEVICES:
        raise click.UsageError(
            f"prove holds work back on a GPU that computes: give --simulate with one of "
            f"{', '.join(COMPUTING_DEVICES)}. On hardware, try `run --wait-after FINDING`."
        )
    if asked.schedule != "eager":
        tell("prove makes its own schedules, so --schedule has no effect")
    simulation = Simulation(asked.device, asked.devices)
    patience = min(options["timeout"], _PATIENCE_SECONDS)
    with program_runner(command, options, simulation, workload, patience) as runner:
        experiment = Experiment(runner, gate, output)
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
