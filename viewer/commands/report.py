import sys
from pathlib import Path

import click

from ..terminal import terminal_progress, wants_colour
from .gate import gate_options, judge_trace, make_gate, trace_argument


@click.command(short_help="Print a trace's findings with their full stacks.")
@trace_argument
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The report's format.",
)
@gate_options
def report(
    trace: Path, output_format: str, fail_on: tuple[str, ...], suppressions: tuple[str, ...]
) -> None:
    """Print the findings in TRACE with their full stacks. Exits 0 whatever the verdict.

    \b
    Example:
      hazard-trace report trace.db --format json --suppressions llama.cpp
    """
    from ..reports.json import render_json
    from ..reports.text import render_text

    with terminal_progress() as progress:
        result = judge_trace(trace, make_gate(fail_on, suppressions), progress)
    if output_format == "json":
        click.echo(render_json(result))
    else:
        click.echo(render_text(result, full=True), color=wants_colour(sys.stdout))
