"""The `hazard-trace` command."""

import sys
from contextlib import suppress

import click

from ..tracer.errors import HazardTraceError
from ..tracer.trace.claims import holding_claims
from .commands.group import LazyGroup
from .console.failures import report_failure, thread_failures
from .console.streams import checked_streams
from .console.terminal import tell
from .exit_codes import BAD_USAGE, FAILED, INTERRUPTED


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
    """Exits 0 or 1 only if nothing of ours has failed, and all the output was written."""
    with checked_streams() as failed_writes, thread_failures() as failed_threads:
        status = _run_command()
    with checked_streams():
        for stream, error in failed_writes.items():
            tell(
                f"cannot write to {stream}: {error.strerror}; what it holds is incomplete, so "
                "make room or send it elsewhere"
            )
    sys.exit(FAILED if failed_writes or failed_threads else status)


def _run_command() -> int:
    try:
        with holding_claims():
            return cli.main(prog_name="hazard-trace", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return BAD_USAGE
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except (HazardTraceError, OSError) as error:
        for line in (str(error), *getattr(error, "__notes__", ())):
            tell(line)
        return BAD_USAGE
    except SystemExit as error:  # Shell completion ends so, and with 1 if it is misused.
        return BAD_USAGE if error.code else 0
    except BaseException as error:
        with suppress(Exception):  # Out of memory, say. Python's own exit code would mean hazards.
            report_failure(error)
        return FAILED
