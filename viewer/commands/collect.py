from pathlib import Path

import click

from ..plain import printable
from ..terminal import terminal_progress
from .platform import require_linux


@click.command(short_help="Make a trace from the spool of an interrupted run.")
@click.argument("spool", metavar="DIR", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o",
    "--output",
    metavar="TRACE",
    type=click.Path(path_type=Path, readable=False),
    required=True,
    help="The trace to write.",
)
def collect(spool: Path, output: Path) -> None:
    """Make a trace from DIR, the spool that an interrupted `run` left beside its trace.

    DIR is left as it is. The traced program must still be in place, for its function names.

    \b
    Example:
      hazard-trace collect llama-server-20261225-120000.db.spool -o trace.db
    """
    require_linux()
    from ...tracer import collect as collector
    from ...tracer.manifest import Manifest

    manifest = Manifest.load(spool)
    collector.check_destination(output)
    with terminal_progress() as progress:
        collector.collect(spool, output, manifest, progress)
    click.echo(f"Trace: {printable(str(output))}", err=True)
