from pathlib import Path
from typing import Unpack

import click

from ..console.plain import printable
from ..console.terminal import show, terminal_progress
from .gate import gate_options, make_gate
from .options import Options, output_option, trace_argument


@click.command()
@trace_argument
@output_option("FILE.json", "The file to write.", required=True)
@gate_options
def export(trace: Path, output: Path, **options: Unpack[Options]) -> None:
    """Write the timeline of TRACE as Trace Event JSON, for Perfetto. Exits 0 whatever the verdict.

    Each host thread and each queue has a track. Waits are slices, ordering edges are flows, and
    findings are marked. A queue's slice is the time that its work was pending, not GPU time.

    \b
    Example:
      hazard-trace export trace.db -o trace.json --suppressions llama.cpp
    """
    from rich.filesize import decimal

    from ..export.output import export_trace

    with terminal_progress() as progress:
        export_trace(trace, output, make_gate(options), progress)
    size = decimal(output.stat().st_size)
    show(f"Wrote {printable(str(output))} ({size}). Open it at https://ui.perfetto.dev", err=True)
