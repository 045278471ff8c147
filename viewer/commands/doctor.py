import click

from ..terminal import show
from .platform import require_linux


@click.command()
@click.argument("program", required=False)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 86400),
    default=30,
    help="How long a driver, or the program's ggml, may take to answer. Default 30.",
)
def doctor(program: str | None, timeout: int) -> None:
    """Say what can be recorded of PROGRAM, how to build it for more, and which GPUs are here.

    PROGRAM is a program or a shared library. It is not started, but its ggml is loaded into a
    child process, to ask whether a GPU computes straight from pinned host memory.

    \b
    Example:
      hazard-trace doctor build/bin/llama-server
    """
    require_linux()
    from ...tracer.doctor.diagnosis import diagnose
    from ..reports.doctor import render_diagnosis

    show(render_diagnosis(diagnose(program, timeout)))
