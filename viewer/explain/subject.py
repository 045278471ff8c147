"""Finds the tensor, the finding or the wait that the user named, and explains it."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from ...sanitizer.findings.grouping import ID_LENGTH, GroupedFinding
from ...sanitizer.gate.verdict import Gate, judge
from ...sanitizer.timeline.access_sites import find_access_sites
from ...sanitizer.timeline.cache import open_index
from ...sanitizer.timeline.lookup import open_lookup
from ...sanitizer.waits.audit import audit_waits
from ...tracer.errors import HazardTraceError
from ...tracer.progress import Progress
from ...tracer.trace.reader import open_trace
from ..console.plain import printable
from .finding import explain_finding
from .tensor import explain_tensor
from .wait import explain_wait

_SHORTEST_PREFIX = 4
_SUGGESTIONS = 5
_MAY_BE_AN_ID = re.compile(f"[0-9a-fA-F]{{{_SHORTEST_PREFIX},{ID_LENGTH}}}")


def explain_subject(path: Path, subject: str, progress: Progress) -> str:
    with open_trace(path) as trace, open_lookup(path) as lookup:
        tensors = lookup.tensor_names()
        for name in tensors:
            if subject in (name, printable(name)):  # It can be given as reports print it.
                accesses = find_access_sites(trace, name, lookup.ranges_of(name), progress)
                return explain_tensor(accesses, lookup)
    with open_index(path, progress) as index:
        findings = judge(index.analysis, Gate()).findings
        if found := _findings_called(subject.lower(), findings):
            return "\n\n".join(explain_finding(index, one) for one in found)
    if _MAY_BE_AN_ID.fullmatch(subject):
        with open_trace(path) as trace:
            audit = audit_waits(trace, progress)
        named = [wait for wait in audit.waits if wait.id.startswith(subject.lower())]
        if len(named) == 1:
            return explain_wait(named[0], audit)
    names = (one.fingerprint if len(subject) > ID_LENGTH else one.id for one in findings)
    near = _near_matches(subject, [*names, *tensors])
    hint = f"did you mean {', '.join(near)}?" if near else "`hazard-trace report` names some"
    raise HazardTraceError(f"{path} has no finding or tensor called '{subject}'; {hint}")


def _findings_called(start: str, findings: list[GroupedFinding]) -> list[GroupedFinding]:
    """The findings whose id or fingerprint starts so. Empty if that is ambiguous."""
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
