from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from ...tracer.trace.events import Run
from ..console.plain import printable
from ..console.terminal import show, terminal_progress
from ..exit_codes import CLEAN, FOR_VERDICT, INCONCLUSIVE
from .gate import GateOptions, gate_options, judge_trace, make_gate
from .recording import (
    limit_options,
    make_simulation,
    make_workload,
    program_argument,
    require_linux,
    simulation_options,
    workload_options,
)

if TYPE_CHECKING:
    from ...tracer.launch.setting import Setting
    from ...tracer.spool.manifest import Limits

_SIGNAL_EXIT_BASE = 128


@click.command(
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
    *,
    command: tuple[str, ...],
    output: Path | None,
    check: bool,
    simulate: str | None,
    devices: int | None,
    schedule: str | None,
    seed: int | None,
    exercise: bool,
    ready: str | None,
    drive: str | None,
    timeout: int,
    max_size: int,
    durable: bool,
    watch_reads: bool,
    no_store_stacks: bool,
    no_torch: bool,
    wait_after: str | None,
    without_wait: tuple[str, ...],
    **gating: Unpack[GateOptions],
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
    from ...tracer.launch.setting import Setting
    from ...tracer.spool.manifest import Limits
    from ..reports.live import LiveReport
    from ..reports.text import render_text
    from ..workflows.record import record

    if gating["fail_on"] and not check:
        raise click.UsageError("--fail-on needs --check.")
    if gating["baseline"] is not None and not check:
        raise click.UsageError("--baseline needs --check.")
    gate = make_gate(gating)
    simulation = make_simulation(simulate, devices, schedule, seed)
    workload = make_workload(exercise, ready, drive, timeout)
    setting, live = Setting(), LiveReport(gate)
    limits = Limits(max_size, durable, watch_reads, not no_store_stacks, not no_torch)
    with (
        _waiting_after(wait_after, setting),
        _without_waits(without_wait, setting, limits),
        terminal_progress() as progress,
    ):
        trace = record(
            command, output, simulation, workload, progress, setting, limits=limits, report=live
        )
        result = live.result or judge_trace(trace, gate, progress)
    summary = f"\n{render_text(result)}\nTrace: {printable(str(trace))}"
    show(summary, err=True)
    return FOR_VERDICT[result.verdict] if check else _program_status(result.analysis.run)


def _waiting_after(finding: str | None, setting: "Setting") -> AbstractContextManager[None]:
    from ...sanitizer.findings.grouping import (
        FINGERPRINT_LENGTH,
        ID_LENGTH,
        earlier_site,
        is_fingerprint,
        is_id,
    )
    from ...tracer.launch.inserted_wait import inserting_waits

    if finding is None:
        return nullcontext()
    identity = finding.strip().lower()
    if not (is_id(identity) or is_fingerprint(identity)):
        raise click.UsageError(
            f"--wait-after takes a finding's whole id: the {ID_LENGTH} hex digits after its kind. "
            f"Or give its fingerprint, which has {FINGERPRINT_LENGTH}."
        )
    return inserting_waits(identity, partial(earlier_site, identity), setting)


def _without_waits(
    waits: tuple[str, ...], setting: "Setting", limits: "Limits"
) -> AbstractContextManager[None]:
    from ...sanitizer.findings.grouping import ID_LENGTH, is_id
    from ...sanitizer.waits.sites import wait_id
    from ...tracer.launch.ignored_wait import ignoring_waits

    ids = dict.fromkeys(wait.strip().lower() for wait in waits)
    if not all(map(is_id, ids)):
        raise click.UsageError(
            f"--without-wait takes a wait's whole id: the {ID_LENGTH} hex digits that "
            "`hazard-trace waits` prints. Repeat the option for several."
        )
    return ignoring_waits(ids, wait_id, setting, limits)


def _program_status(outcome: Run) -> int:
    """A server that we stopped after its workload has no status of its own to pass on."""
    status = outcome.exit_status or 0
    if outcome.workload and (outcome.told_to_stop or status == 0):
        return INCONCLUSIVE if outcome.workload_failure else CLEAN
    return status if status >= 0 else _SIGNAL_EXIT_BASE - status
