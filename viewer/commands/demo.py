import click

from .recording import require_linux


@click.command()
def demo() -> None:
    """Record a small racy program on a simulated GPU, and then its fix.

    It needs no GPU, compiler or network. The programs and their traces stay in a new folder,
    hazard-trace-demo, or in a temporary one if the current folder is read-only.

    \b
    Example:
      hazard-trace demo
    """
    require_linux()
    from ..demo.tour import give_tour

    give_tour()
