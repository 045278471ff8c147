from pathlib import Path
from typing import Unpack

import click

from ..console.terminal import show, terminal_progress
from ..exit_codes import CLEAN, INCONCLUSIVE
from .options import ANY_PATH, Options, format_option
from .recording import (
    make_simulation,
    make_workload,
    no_torch_option,
    program_runner,
    require_linux,
    simulation_options,
    workload_options,
)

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
@click.argument("trace", required=False, type=ANY_PATH)
@format_option("text", "json", "markdown")
@simulation_options
@workload_options
@no_torch_option
def waits(
    trace: Path | None, command: tuple[str, ...], output_format: str, **options: Unpack[Options]
) -> int:
    """Say of each call site of a wait whether it can go, and what it prevents if not.

    All the idle and removable ones can go together. A trace lacks what the host did to memory
    after a wait, so given a PROGRAM it makes up to four runs, and settles more. Exits 0, or 3 if
    the run was inconclusive.

    \b
    Example:
      hazard-trace waits trace.db
      hazard-trace waits --simulate discrete --exercise -- llama-server -m model.gguf -ngl 99
    """
    from ...sanitizer.waits.audit import audit_waits
    from ...tracer.trace.reader import open_trace
    from ..reports.waits import render_json, render_markdown, render_text

    simulation = make_simulation(options)
    workload = make_workload(options)
    if (trace is None) == (not command):
        raise click.UsageError("Give either a TRACE, or a PROGRAM after --.")
    if trace is not None and (simulation or workload):
        raise click.UsageError("A simulation or a workload needs a PROGRAM, after --.")
    if trace:
        with terminal_progress() as progress, open_trace(trace) as opened:
            audit = audit_waits(opened, progress)
    else:
        require_linux()
        from ..workflows.waits import audit_program

        with program_runner(command, options, simulation, workload, _PATIENCE_SECONDS) as runner:
            audit = audit_program(runner)
    render = {"text": render_text, "json": render_json, "markdown": render_markdown}
    show(render[output_format](audit))
    return INCONCLUSIVE if audit.result.doubts else CLEAN
