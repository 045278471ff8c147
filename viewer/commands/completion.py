import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and tensor names.

    \b
    Example:
      eval "$(hazard-trace completion bash)"      # in ~/.bashrc; the same for zsh
      hazard-trace completion fish | source       # in ~/.config/fish/config.fish
    """
    root = context.find_root().command
    click.echo(_SHELLS[shell](root, {}, "hazard-trace", "_HAZARD_TRACE_COMPLETE").source())
