from pathlib import Path
from typing import Unpack

import click

from ..console.terminal import show
from ..exit_codes import FOR_VERDICT
from .gate import GateOptions, gate_options, judge_with_progress, trace_argument


@click.command()
@trace_argument
@gate_options
def check(trace: Path, **gating: Unpack[GateOptions]) -> int:
    """Print the findings in TRACE, and exit with the verdict.

    Exits 0 if clean, 1 on hazards, 2 on an error, 3 if inconclusive.

    \b
    Example:
      hazard-trace check trace.db --suppressions llama.cpp --fail-on write-after-read
      hazard-trace check trace.db --baseline main.json
    """
    from ..reports.text import render_text

    result = judge_with_progress(trace, gating)
    show(render_text(result))
    return FOR_VERDICT[result.verdict]
