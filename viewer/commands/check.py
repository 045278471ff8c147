from pathlib import Path
from typing import Unpack

import click

from ..console.terminal import show
from ..exit_codes import FOR_VERDICT
from .gate import gate_options, judge_with_progress
from .options import Options, traces_argument


@click.command()
@traces_argument
@gate_options
def check(traces: tuple[Path, ...], **options: Unpack[Options]) -> int:
    """Print the findings in each TRACE, merged by cause, and exit with one verdict.

    Exits 0 if clean, 1 on hazards, 2 on an error, 3 if inconclusive.

    \b
    Example:
      hazard-trace check discrete.db integrated.db --suppressions llama.cpp
      hazard-trace check trace.db --baseline main.json
    """
    from ..reports.text import render_text

    result = judge_with_progress(traces, options)
    show(render_text(result))
    return FOR_VERDICT[result.verdict]
