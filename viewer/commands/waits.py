from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..console.terminal import show, terminal_progress
from ..exit_codes import CLEAN, INCONCLUSIVE
from .recording import (
    make_simulation,
    make_workload,
    no_torch_option,
    require_linux,
    simulation_options,
    workload_options,
)

if TYPE_CHECKING:
    from ...sanitizer.waits.result import Audit
    from ...tracer.trace.events import Simulation
    from ...tracer.workloads.workload import Workload

_PATIENCE_SECONDS = 120


class _TraceOrProgram(click.Command):
    """What follows `--` is a program. click alone would not tell that from a trace."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = args.index("--") if "--" in args else len(args)
        ctx.params["command"] = tuple(args[own + 1 :])
        try:
            return super().parse_args(ctx, args[:own])
        except click.NoSuchOption as error:
            hint = " A program and its options go after --." * (own == len(args))
            raise click.UsageError(error.format_message() + hint, ctx) from None

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "TRACE | -- PROGRAM [ARGS]..."]


@click.command(cls=_TraceOrProgram)
@click.argument("trace", required=False, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    show_default=True,
    help="The report's format.",
)
@simulation_options
@workload_options
@no_torch_option
def waits(trace: Path | None, command: tuple[str, ...], output_format: str, **options: Any) -> int:
    """Say of each call site of a wait whether it can go, and what it prevents if not.

    All the idle and removable ones can go together. A trace lacks what the host did to memory
    after a wait, so given a PROGRAM it makes up to four runs, and settles more. Exits 0, or 3 if
    the run was inconclusive.

    \b
    Example:
      hazard-trace waits trace.db
      hazard-trace waits --simulate discrete --exercise -- llama-server -m model.gguf -ngl 99
    """
    from ..reports.waits import render_json, render_markdown, render_text

    simulation = make_simulation(*map(options.get, ("simulate", "devices", "schedule", "seed")))
    workload = make_workload(*(options[x] for x in ("exercise", "ready", "drive", "timeout")))
    if (trace is None) == (not command):
        raise click.UsageError("Give either a TRACE, or a PROGRAM after --.")
    if trace is not None and (simulation or workload):
        raise click.UsageError("A simulation or a workload needs a PROGRAM, after --.")
    torch = not options["no_torch"]
    audit = _audit_trace(trace) if trace else _audit_program(command, simulation, workload, torch)
    render = {"text": render_text, "json": render_json, "markdown": render_markdown}
    show(render[output_format](audit))
    return INCONCLUSIVE if audit.result.doubts else CLEAN


def _audit_trace(path: Path) -> "Audit":
    from ...sanitizer.waits.audit import audit_waits
    from ...tracer.trace.reader import open_trace

    with terminal_progress() as progress, open_trace(path) as trace:
        return audit_waits(trace, progress)


def _audit_program(
    command: tuple[str, ...],
    simulation: "Simulation | None",
    workload: "Workload | None",
    torch: bool,
) -> "Audit":
    require_linux()
    from contextlib import nullcontext
    from tempfile import TemporaryDirectory

    from ...tracer.spool.manifest import Limits
    from ..workflows.prove.runner import ProgramRunner
    from ..workflows.waits import audit_program
    from .prove import noticing_a_server

    with (
        TemporaryDirectory(prefix="hazard-trace-") as folder,
        terminal_progress() as progress,
    ):
        runner = ProgramRunner(
            command,
            simulation,
            workload,
            Path(folder),
            patience=_PATIENCE_SECONDS,
            progress=progress,
            limits=Limits(torch=torch),
        )
        return audit_program(runner, nullcontext if workload else noticing_a_server)
