from pathlib import Path
from typing import Unpack

import click

from ..console.terminal import show, terminal_progress
from .gate import GateOptions, gate_options, judge_trace, make_gate, trace_argument


@click.command()
@trace_argument
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown", "sarif", "junit"]),
    default="text",
    show_default=True,
    help="The report's format.",
)
@gate_options
def report(trace: Path, output_format: str, **gating: Unpack[GateOptions]) -> None:
    """Print the findings in TRACE. Exits 0 whatever the verdict.

    Text and JSON hold the full stacks. Markdown is short enough to paste in a bug report.

    \b
    Example:
      hazard-trace report trace.db --format json --suppressions llama.cpp
      hazard-trace report trace.db --format sarif > hazards.sarif
    """
    from ..reports.json import render_json
    from ..reports.junit import render_junit
    from ..reports.markdown import render_markdown
    from ..reports.sarif import render_sarif
    from ..reports.text import render_text

    with terminal_progress() as progress:
        progress.advance("Reading the trace", 0, 0)
        result = judge_trace(trace, make_gate(gating), progress)
    renderers = {
        "json": render_json,
        "markdown": render_markdown,
        "sarif": render_sarif,
        "junit": render_junit,
    }
    if output_format in renderers:
        show(renderers[output_format](result))
    else:
        show(render_text(result, full=True))
