from pathlib import Path

import click

from .recording import limit_options, make_simulation, require_linux, simulation_options


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--mounted-at",
    metavar="PATH",
    type=click.Path(path_type=Path, readable=False),
    help="Where the program sees DIR, if that is elsewhere, as in a container.",
)
@simulation_options
@limit_options
def env(
    *,
    directory: Path,
    mounted_at: Path | None,
    simulate: str | None,
    devices: int | None,
    schedule: str | None,
    seed: int | None,
    max_size: int,
    durable: bool,
    watch_reads: bool,
    no_store_stacks: bool,
    no_torch: bool,
) -> None:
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
    from ...tracer.spool.manifest import Limits

    simulation = make_simulation(simulate, devices, schedule, seed)
    variables = prepare_service(
        directory,
        Limits(max_size, durable, watch_reads, not no_store_stacks, not no_torch),
        simulation,
        mounted_at,
    )
    for name, value in variables.items():
        click.echo(f"{name}={value}")
