from pathlib import Path
from typing import Unpack

import click

from ..console.plain import printable
from ..console.terminal import show, terminal_progress
from .gate import GateOptions, gate_options, make_gate, trace_argument


@click.command()
@trace_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE.json",
    type=click.Path(path_type=Path, readable=False),
    required=True,
    help="The file to write.",
)
@gate_options
def export(trace: Path, output: Path, **gating: Unpack[GateOptions]) -> None:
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
        export_trace(trace, output, make_gate(gating), progress)
    size = decimal(output.stat().st_size)
    show(f"Wrote {printable(str(output))} ({size}). Open it at https://ui.perfetto.dev", err=True)
