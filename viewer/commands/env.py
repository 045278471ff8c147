from pathlib import Path
from typing import Unpack

import click

from .options import ANY_PATH, Options
from .recording import (
    limit_options,
    make_limits,
    make_simulation,
    require_linux,
    simulation_options,
)


@click.command()
@click.argument("directory", metavar="DIR", type=ANY_PATH)
@click.option(
    "--mounted-at",
    metavar="PATH",
    type=ANY_PATH,
    help="Where the program sees DIR, if that is elsewhere, as in a container.",
)
@simulation_options
@limit_options
def env(directory: Path, mounted_at: Path | None, **options: Unpack[Options]) -> None:
    """Print the variables that make a program record itself into DIR.

    The NAME=value lines suit a shell, a systemd EnvironmentFile and `docker --env-file`. DIR gets
    a copy of the recorder, so the program needs no Python and nothing else outside DIR.

    \b
    Example:
      env $(hazard-trace env /var/tmp/spool) llama-server -m model.gguf -ngl 99
      hazard-trace collect /var/tmp/spool -o trace.db
    """
    require_linux()
    from ...tracer.launch.service import prepare_service

    simulation = make_simulation(options)
    variables = prepare_service(directory, make_limits(options), simulation, mounted_at)
    for name, value in variables.items():
        click.echo(f"{name}={value}")
