"""The `hazard-trace` command."""

import io
import sys

import click

from ..tracer.errors import HazardTraceError
from .commands.group import LazyGroup
from .exit_codes import BAD_USAGE, INTERRUPTED
from .plain import printable


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="hazard-trace", prog_name="hazard-trace")
def cli() -> None:
    """Find GPU memory hazards in an unmodified ggml program, and name the missing wait.

    \b
    Example:
      hazard-trace run --check --suppressions llama.cpp --simulate integrated --exercise \\
        -- llama-server -m model.gguf -ngl 99 -np 4 -ub 16
    """


def main() -> None:
    # A name that the locale cannot encode must not cost the report.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(prog_name="hazard-trace", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(BAD_USAGE)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except (HazardTraceError, OSError) as error:
        click.echo(f"hazard-trace: {printable(str(error))}", err=True)
        sys.exit(BAD_USAGE)
