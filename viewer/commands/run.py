from pathlib import Path
from typing import Unpack

import click

from ...tracer.trace.events import Run
from ..console.plain import printable
from ..console.terminal import show, terminal_progress
from ..exit_codes import CLEAN, FOR_VERDICT, INCONCLUSIVE
from .gate import gate_options, make_gate
from .options import Options, output_option
from .recording import (
    limit_options,
    make_limits,
    make_simulation,
    make_workload,
    program_argument,
    require_linux,
    simulation_options,
    workload_options,
)

_SIGNAL_EXIT_BASE = 128


@click.command(
    context_settings={"allow_interspersed_args": False},
    options_metavar="[OPTIONS] --",
)
@output_option(
    "TRACE", "The trace to write. By default a new file, named for the program and the time."
)
@click.option("--check", is_flag=True, help="Exit with the verdict, not the program's status.")
@gate_options
@simulation_options
@workload_options
@limit_options
@click.option(
    "--wait-after",
    metavar="FINDING",
    help="Insert a wait after the earlier operation of the finding with this id or "
    "fingerprint, to try a fix.",
)
@click.option(
    "--without-wait",
    metavar="WAIT",
    multiple=True,
    help="Make the wait with this id as usual, but count it as nothing, to see what it prevents. "
    "Repeatable.",
)
@program_argument
def run(
    command: tuple[str, ...],
    output: Path | None,
    check: bool,
    wait_after: str | None,
    without_wait: tuple[str, ...],
    **options: Unpack[Options],
) -> int:
    """Record PROGRAM until it ends or Ctrl-C, then print a summary and the trace's path.

    The program keeps its standard input, its output and its exit status. With --check the exit
    code is 0 if clean, 1 on hazards, 2 on an error, 3 if inconclusive.

    \b
    Example:
      hazard-trace run --check --suppressions llama.cpp --simulate integrated --exercise \\
        -- llama-server -m model.gguf -ngl 99 -np 4 -ub 16
    """
    require_linux()
    from ...sanitizer.analysis.analyser import analyse_file
    from ...sanitizer.gate.verdict import judge
    from ...tracer.launch.setting import Setting
    from ..reports.live import LiveReport
    from ..reports.text import render_text
    from ..workflows.changed_waits import ignoring_waits, inserting_waits
    from ..workflows.record import record

    if options["fail_on"] and not check:
        raise click.UsageError("--fail-on needs --check.")
    if options["baseline"] is not None and not check:
        raise click.UsageError("--baseline needs --check.")
    gate = make_gate(options)
    simulation = make_simulation(options)
    workload = make_workload(options)
    setting, live = Setting(), LiveReport(gate)
    limits = make_limits(options)
    with (
        inserting_waits(_finding_named(wait_after), setting),
        ignoring_waits(_waits_named(without_wait), setting, limits),
        terminal_progress() as progress,
    ):
        trace = record(
            command, output, simulation, workload, progress, setting, limits=limits, report=live
        )
        result = live.result or judge(analyse_file(trace, progress), gate)
    summary = f"\n{render_text(result)}\nTrace: {printable(str(trace))}"
    show(summary, err=True)
    return FOR_VERDICT[result.verdict] if check else _program_status(result.analysis.run)


def _finding_named(given: str | None) -> str:
    from ...sanitizer.findings.grouping import FINGERPRINT_LENGTH, ID_LENGTH, is_fingerprint, is_id

    if given is None:
        return ""
    name = given.strip().lower()
    if not (is_id(name) or is_fingerprint(name)):
        raise click.UsageError(
            f"--wait-after takes a finding's whole id: the {ID_LENGTH} hex digits after its kind. "
            f"Or give its fingerprint, which has {FINGERPRINT_LENGTH}."
        )
    return name


def _waits_named(given: tuple[str, ...]) -> list[str]:
    from ...sanitizer.findings.grouping import ID_LENGTH, is_id

    ids = list(dict.fromkeys(wait.strip().lower() for wait in given))
    if not all(map(is_id, ids)):
        raise click.UsageError(
            f"--without-wait takes a wait's whole id: the {ID_LENGTH} hex digits that "
            "`hazard-trace waits` prints. Repeat the option for several."
        )
    return ids


def _program_status(outcome: Run) -> int:
    """A server that we stopped after its workload has no status of its own to pass on."""
    status = outcome.exit_status or 0
    if outcome.workload and (outcome.told_to_stop or status == 0):
        return INCONCLUSIVE if outcome.workload_failure else CLEAN
    return status if status >= 0 else _SIGNAL_EXIT_BASE - status
