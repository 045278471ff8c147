from pathlib import Path
from pkgutil import resolve_name
from typing import Unpack

import click

from ..console.terminal import show
from .gate import gate_options, judge_with_progress
from .options import Options, format_option, traces_argument

FORMATS = {
    "text": "text:render_full_text",
    "json": "json:render_json",
    "markdown": "markdown:render_markdown",
    "sarif": "sarif:render_sarif",
    "junit": "junit:render_junit",
}
"""For each format, the module in reports/ and its function from a `Result` to text."""


@click.command()
@traces_argument
@format_option(*FORMATS)
@gate_options
def report(traces: tuple[Path, ...], output_format: str, **options: Unpack[Options]) -> None:
    """Print the findings in each TRACE, merged by cause. Exits 0 whatever the verdict.

    Text and JSON hold the full stacks. Markdown is short enough to paste in a bug report.

    \b
    Example:
      hazard-trace report trace.db --format json --suppressions llama.cpp
      hazard-trace report trace.db --format sarif > hazards.sarif
    """
    render = resolve_name(f"hazard_trace.viewer.reports.{FORMATS[output_format]}")
    show(render(judge_with_progress(traces, options)))
