import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import click

from ...tracer.errors import HazardTraceError
from ..console.terminal import terminal_progress
from .gate import gate_options, make_gate
from .options import Options, trace_argument


@click.command()
@trace_argument
@gate_options
@click.option(
    "--theme",
    type=click.Choice(["dark", "light"]),
    default="dark",
    show_default=True,
    envvar="HAZARD_TRACE_THEME",
    show_envvar=True,
    help="The colours to start with.",
)
def view(trace: Path, theme: str, **options: Unpack[Options]) -> int:
    """Browse the findings and the timeline of TRACE in the terminal. Press ? for the keys.

    A large trace is analysed once, and opens at once from then on. One that `run` is still writing
    is followed.

    \b
    Example:
      hazard-trace view trace.db --suppressions llama.cpp --suppressions accepted.toml
    """
    from ...sanitizer.timeline.cache import may_grow, open_index
    from ...sanitizer.timeline.follow import follow
    from ...tracer.trace.reader import open_trace

    gate = make_gate(options)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        with open_trace(trace):
            raise HazardTraceError(
                "view needs a terminal; `hazard-trace report` prints the findings"
            )
    with ExitStack() as stack:
        with terminal_progress() as progress:
            source = (
                stack.enter_context(follow(trace, progress))
                if may_grow(trace)
                else stack.enter_context(open_index(trace, progress))
            )
        from ..browser.app import browse
        from ..browser.model import Model

        return browse(Model(trace.name, source, gate, list(options["suppressions"])), theme)
