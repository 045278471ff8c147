import os
import re
from pathlib import Path

import click

from ...tracer.errors import HazardTraceError
from ..console.terminal import show, terminal_progress
from .options import trace_argument

_SHELL_WORD = re.compile(r"\w[\w.#+/-]*")
"""The names that are safe to offer: bash puts a completion on the command line unquoted."""


def _complete_tensor(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from ...sanitizer.timeline.lookup import open_lookup

    try:
        with open_lookup(Path(os.path.expanduser(context.params.get("trace") or ""))) as lookup:
            names = lookup.tensor_names()
    except HazardTraceError:
        return []
    return [name for name in names if name.startswith(typed) and _SHELL_WORD.fullmatch(name)]


@click.command()
@trace_argument
@click.argument("subject", metavar="FINDING_OR_TENSOR", shell_complete=_complete_tensor)
def explain(trace: Path, subject: str) -> None:
    """Explain one finding, tensor or wait of TRACE.

    For a finding's id or fingerprint, or the start of one, tell the shortest story of its first
    conflict. For a tensor's name, list who touches its bytes and the waits that order each pair.
    For the id of a wait, say whether it can go, and why.

    \b
    Example:
      hazard-trace explain trace.db 9b51322c
      hazard-trace explain trace.db attn_inp_kq_mask
    """
    from ..explain.subject import explain_subject

    with terminal_progress() as progress:
        text = explain_subject(trace, subject, progress)
    show(text)
