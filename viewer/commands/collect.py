from pathlib import Path

import click

from ..console.plain import printable
from ..console.terminal import terminal_progress
from .options import ANY_PATH, output_option
from .recording import max_size_option, require_linux


@click.command()
@click.argument("spool", metavar="DIR", type=ANY_PATH)
@output_option("TRACE", "The trace to write.", required=True)
@max_size_option
@click.option(
    "--root",
    metavar="FOLDER",
    type=click.Path(path_type=Path, exists=True, file_okay=False, readable=False),
    help="Look for the program's files under FOLDER, such as a container's file system.",
)
def collect(spool: Path, output: Path, max_size: int, root: Path | None) -> None:
    """Make a trace from DIR: a folder that `env` made, or the spool of an interrupted `run`.

    DIR keeps its events, and its programs may still be running. Their files must still be in
    place, for the function names.

    \b
    Example:
      hazard-trace collect llama-server-20261225-120000.db.spool -o trace.db
    """
    require_linux()
    from ..workflows import pipeline

    with terminal_progress() as progress:
        pipeline.collect(spool, output, progress, max_size=max_size, root=root)
    click.echo(f"Trace: {printable(str(output))}", err=True)
