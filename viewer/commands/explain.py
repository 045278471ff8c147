import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...tracer.errors import HazardTraceError
from ...tracer.progress import Progress
from ..console.plain import printable
from ..console.terminal import show, terminal_progress
from .gate import trace_argument

if TYPE_CHECKING:
    from ...sanitizer.findings.grouping import Finding

_SHORTEST_PREFIX = 4
_SUGGESTIONS = 5
_SHELL_WORD = re.compile(r"\w[\w.#+/-]*")
"""bash puts a completion on the command line unquoted."""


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
    """Explain one finding or one tensor of TRACE.

    For a finding's id or fingerprint, or the start of one, tell the shortest story of its first
    conflict. For a tensor's name, list who touches its bytes and the waits that order each pair.

    \b
    Example:
      hazard-trace explain trace.db 9b51322c
      hazard-trace explain trace.db attn_inp_kq_mask
    """
    with terminal_progress() as progress:
        text = _explain(trace, subject, progress)
    show(text)


def _explain(path: Path, subject: str, progress: Progress) -> str:
    from ...sanitizer.timeline.lookup import open_lookup
    from ...sanitizer.timeline.touches import find_touches
    from ...tracer.trace.reader import open_trace
    from ..explain.tensor import explain_tensor

    with open_trace(path) as trace, open_lookup(path) as lookup:
        names = lookup.tensor_names()
        # A name can also be given as reports print it.
        for name in (name for name in names if subject in (name, printable(name))):
            touches = find_touches(trace, name, lookup.ranges_of(name), progress)
            return explain_tensor(touches, lookup)
    return _explain_finding(path, subject, names, progress)


def _explain_finding(path: Path, subject: str, tensors: list[str], progress: Progress) -> str:
    from ...sanitizer.findings.grouping import ID_LENGTH
    from ...sanitizer.gate.verdict import Gate, judge
    from ...sanitizer.timeline.cache import open_index
    from ..explain.finding import explain_finding

    with open_index(path, progress) as index:
        result = judge(index.analysis, Gate())
        if found := _findings_called(subject.lower(), result.findings):
            return "\n\n".join(explain_finding(index, one, result.gate) for one in found)
    is_long = len(subject) > ID_LENGTH
    names = (one.fingerprint if is_long else one.id for one in result.findings)
    near = _near_matches(subject, [*names, *tensors])
    hint = f"did you mean {', '.join(near)}?" if near else "`hazard-trace report` names some"
    raise HazardTraceError(f"{path} has no finding or tensor called '{subject}'; {hint}")


def _findings_called(start: str, findings: "list[Finding]") -> "list[Finding]":
    """All that have the one id that starts so, or else the one whose fingerprint does."""
    if len(start) < _SHORTEST_PREFIX:
        return []
    if by_id := [one for one in findings if one.id.startswith(start)]:
        return by_id if len({one.id for one in by_id}) == 1 else []
    by_fingerprint = [
        one for one in findings if one.fingerprint.startswith(start) or start in one.names
    ]
    return by_fingerprint if len(by_fingerprint) == 1 else []


def _near_matches(subject: str, names: Sequence[str]) -> list[str]:
    word = subject.lower()
    by_lower = {name.lower(): name for name in names}
    holding = sorted((name for name in by_lower if word and word in name), key=len)
    similar = difflib.get_close_matches(word, by_lower, _SUGGESTIONS, cutoff=0.55)
    return [by_lower[name] for name in dict.fromkeys([*holding, *similar])][:_SUGGESTIONS]
